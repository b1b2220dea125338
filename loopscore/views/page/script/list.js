// The list of all runs.
import { addressOf, replacePlace } from "./address.js";
import { page } from "./choosing.js";
import { html, useState } from "./libraries.js";

const FIRST_ROWS = 100;
const SAID_IN_WORDS = ["timeout", "crashed", "failed-tests", "broke-rule", "other"]; // causes that `why` gives
const NAMES = { variant: "Variant", task: "Task", status: "Result" };

export function Status({ run }) {
  return html`<span class="tag ${run.status}">${run.status}</span>`;
}

export function Labels({ run }) {
  const { cause = [], flag = [] } = run.facets;
  const label = (tone) => (name) => html`<span class="label ${tone}">${name}</span> `;
  return [cause.filter((name) => !SAID_IN_WORDS.includes(name)).map(label("")), flag.map(label("withheld"))];
}

function Filter({ facet, choices, choose }) {
  const chosen = choices[facet] ?? "";
  const names = [...new Set([...page.runs.flatMap((run) => run.facets[facet] ?? []), chosen])].filter(Boolean);
  if (!names.length) return null;
  return html`<label class=${chosen && "chosen"}>
    ${page.facets[facet]}
    <select name=${facet} value=${chosen} onChange=${({ target }) => choose({ [facet]: target.value })}>
      <option value="">Any</option>
      ${names.map((name) => html`<option value=${name}>${name}</option>`)}
    </select>
  </label>`;
}

function Heading({ name, title, sort, choose }) {
  const order = { [name]: "ascending", [`-${name}`]: "descending" }[sort];
  const onClick = () => choose({ sort: sort === name ? `-${name}` : name });
  return html`<th class=${name in NAMES ? name : "figure"} aria-sort=${order}>
    <button onClick=${onClick}>${title}</button>
  </th>`;
}

function Row({ run, choices }) {
  return html`<tr>
    <td class="variant"><a href=${addressOf("run", { ...choices, run: run.label })}>${run.variant}</a></td>
    <td class="task">${run.task} <span class="quiet">#${run.repeat}</span></td>
    <td class="status"><${Status} run=${run} /></td>
    <td class="why"><div>${run.why}</div><${Labels} run=${run} /></td>
    ${Object.values(page.figures).map(
      (title, index) => html`<td class="figure" data-title=${title}>${run.figures[index]}</td>`,
    )}
  </tr>`;
}

export function RunList({ runs, choices, unread }) {
  const [most, setMost] = useState(FIRST_ROWS);
  const choose = (changes) => replacePlace("runs", { ...choices, ...changes });
  const heading = ([name, title]) =>
    html`<${Heading} name=${name} title=${title} sort=${choices.sort} choose=${choose} />`;
  const isNarrowed = ["search", ...Object.keys(page.facets)].some((name) => choices[name]);
  return html`<section>
    <div class="filters">
      <label class="search">
        Search
        <input type="search" placeholder="Commands, outputs, answers, diffs…" value=${choices.search ?? ""}
          onInput=${({ target }) => choose({ search: target.value })} />
      </label>
      ${Object.keys(page.facets).map((facet) => html`<${Filter} facet=${facet} choices=${choices} choose=${choose} />`)}
    </div>
    <p role="status">
      <b>${runs.length} of ${page.runs.length} runs</b>
      ${unread > 0 && html` <span class="quiet">Searching ${unread} more…</span>`}
      ${choices.search && page.shortened > 0 && html` <span class="quiet">The steps of ${page.shortened} runs are not in this page.</span>`}
      ${isNarrowed && html` <a href=${addressOf("runs", { sort: choices.sort })}>Clear the filters</a>`}
    </p>
    <table class="runs rows">
      <thead>
        <tr>
          ${Object.entries(NAMES).map(heading)}
          <th class="why">Why it did not pass</th>
          ${Object.entries(page.figures).map(heading)}
        </tr>
      </thead>
      <tbody>
        ${runs.slice(0, most).map((run) => html`<${Row} key=${run.label} run=${run} choices=${choices} />`)}
      </tbody>
    </table>
    ${runs.length > most && html`<p><button onClick=${() => setMost(most * 10)}>Show more</button></p>`}
  </section>`;
}
