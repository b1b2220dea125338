// One run, beside another of its task. A narrow screen shows one of the two, and both names.
import { addressOf, replacePlace } from "./address.js";
import { counterpartOf, mostTelling, neighboursOf, page } from "./choosing.js";
import { useEvidence } from "./evidence.js";
import { html, useState } from "./libraries.js";
import { Status } from "./list.js";
import { SECTIONS } from "./sections.js";

const NO_RUN = "none";

const labelled = (label) => page.runs.find((run) => run.label === label);
const nameOf = (run) => `${run.variant} #${run.repeat}`;

function Pager({ run, runs, filters }) {
  const at = runs.indexOf(run);
  const button = (name, text, to) =>
    html`<button aria-label=${name} disabled=${!to} onClick=${() => replacePlace("run", { ...filters, run: to.label })}>
      ${text}
    </button>`;
  return html`<div class="pager">
    ${button("Previous run", "‹", runs[at - 1])}
    <span class="quiet">${at >= 0 && `${at + 1} of ${runs.length}`}</span>
    ${button("Next run", "›", runs[at + 1])}
  </div>`;
}

function Beside({ run, other, choices }) {
  const others = neighboursOf(run);
  const onChange = ({ target }) => replacePlace("run", { ...choices, run: run.label, beside: target.value });
  if (!others.length) return null;
  return html`<label class="beside quiet">
    Beside
    <select value=${other?.label ?? NO_RUN} onChange=${onChange}>
      <option value=${NO_RUN}>no other run</option>
      ${others.map((each) => html`<option value=${each.label}>${nameOf(each)}: ${each.status}</option>`)}
    </select>
  </label>`;
}

function Panes({ run, other, search, children }) {
  const [front, setFront] = useState(0);
  const evidence = [useEvidence(run), useEvidence(other)];
  const shown = other ? [run, other] : [run];
  const name = (each, index) => html`<button aria-pressed=${index === front} onClick=${() => setFront(index)}>
    <b>${nameOf(each)}</b> <${Status} run=${each} />
  </button>`;
  const pane = (Part) => (each, index) =>
    html`<div class="pane ${index === front ? "front" : ""}" key=${each.label}>
    <${Part} run=${each} evidence=${evidence[index]} search=${search} />
  </div>`;
  const hasEvidence = shown.some((each) => each.evidence);
  const sections = Object.entries(SECTIONS).slice(0, hasEvidence ? undefined : 1);
  const jump = ([title]) =>
    html`<button onClick=${() => document.getElementById(title).scrollIntoView()}>${title}</button>`;
  return html`<header class="toolbar">
      ${children}
      <div class="names panes">${shown.map(name)}</div>
      <nav aria-label="Parts of the run">${sections.map(jump)}</nav>
    </header>
    ${sections.map(
      ([title, Part]) => html`<section id=${title}>
        <h2>${title}</h2>
        <div class="panes">${shown.map(pane(Part))}</div>
      </section>`,
    )}`;
}

export function RunView({ runs, choices }) {
  const { run: label, beside, ...filters } = choices;
  const run = label ? labelled(label) : mostTelling(runs);
  if (!run) return html`<section>This report has no such run. <a href="#runs">See all runs</a></section>`;
  const other = beside ? labelled(beside) : counterpartOf(run);
  return html`<${Panes} run=${run} other=${other} search=${choices.search}>
    <div class="title">
      <a href=${addressOf("runs", filters)}>← Runs</a>
      <h2 title=${run.task}>${run.task}</h2>
      <${Beside} run=${run} other=${other} choices=${choices} />
      <${Pager} run=${run} runs=${runs} filters=${filters} />
    </div>
  <//>`;
}
