// The parts of one run, in the order in which they are shown. Each is given {run, evidence, search}.
import { page } from "./choosing.js";
import { html } from "./libraries.js";
import { Labels } from "./list.js";
import { Diff, Markdown, Output } from "./text.js";

const SPEAKERS = { user: "Prompt", assistant: "Agent", compaction: "The context was compacted" };

const remark = (text) => html`<p class="quiet">${text}</p>`;

function Facts({ facts }) {
  return html`<dl>${facts.map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;
}

function Outcome({ run, evidence, search }) {
  const figure = (title, index) => html`<div><span>${title}</span><b>${run.figures[index]}</b></div>`;
  return html`<div class="outcome ${run.status}">
      <p><b>${run.why || "Passed."}</b></p>
      ${evidence?.failure && html`<${Output} text=${evidence.failure} search=${search} most=${14} />`}
      <${Labels} run=${run} />
    </div>
    ${run.passed != null && html`<div class="figures">${Object.values(page.figures).map(figure)}</div>`}`;
}

/** One to a line, with the line breaks that JSON hides. */
function argumentsIn(text) {
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  try {
    const given = JSON.parse(text);
    if (given.constructor !== Object) return text;
    return Object.entries(given)
      .map(([name, value]) => `${name}:${shown(value).includes("\n") ? "\n" : " "}${shown(value)}`)
      .join("\n");
  } catch {
    return text;
  }
}

function Step({ step, search }) {
  const call = step.command ? `$ ${step.command}` : argumentsIn(step.text);
  const body =
    step.kind === "tool"
      ? html`${call && html`<${Output} text=${call} search=${search} tone="call" />`}
          ${step.output && html`<${Output} text=${step.output} search=${search} most=${step.failed ? 24 : 8} />`}`
      : html`<${step.kind === "user" ? Output : Markdown} text=${step.text} search=${search} />`;
  return html`<li class="${step.kind} ${step.failed ? "failed" : ""} ${step.subagent ? "subagent" : ""}">
    <header>
      <b>${step.tool ?? SPEAKERS[step.kind] ?? step.kind}</b>
      ${step.subagent && html`<span class="label">subagent</span>`}
      ${step.failed && html`<span class="tag failed">failed</span>`}
      <span class="quiet">${step.aside}</span>
    </header>
    ${body}
  </li>`;
}

function Steps({ run, evidence, search }) {
  if (!run.dir) return remark("None.");
  if (!run.whole) return html`<p class="quiet">The page has no room for them. They are in <code>${run.dir}</code>.</p>`;
  if (!evidence) return null;
  return html`<ol class="steps">${evidence.steps.map((step) => html`<${Step} step=${step} search=${search} />`)}</ol>
    ${evidence.stepsNote && remark(evidence.stepsNote)}`;
}

function Answer({ evidence, search }) {
  return evidence.answer ? html`<${Markdown} text=${evidence.answer} search=${search} />` : remark("None.");
}

function Changes({ evidence, search }) {
  if (evidence.patch) return html`<${Diff} patch=${evidence.patch} search=${search} />`;
  return remark(evidence.patch === "" ? "No file changed." : "None was stored.");
}

function Checks({ evidence, search }) {
  const detail = ([heading, text]) =>
    html`${heading && remark(heading)}${text && html`<${Output} text=${text} search=${search} most=${30} />`}`;
  const check = ({ name, outcome, tone, details }) => html`<details class="file" open=${tone === "failed"}>
    <summary>${name} <span class="tag ${tone}">${outcome}</span></summary>
    ${details.map(detail)}
  </details>`;
  return evidence.checks.length ? evidence.checks.map(check) : remark("None.");
}

function Tokens({ evidence }) {
  return evidence.tokens.length ? html`<${Facts} facts=${evidence.tokens} />` : remark("Unknown.");
}

function SetUp({ run, evidence, search }) {
  return html`<${Facts} facts=${[["Agent", page.agents[run.variant]], ...evidence.facts, ["Stored in", run.dir]]} />
    ${
      evidence.inputs &&
      html`<details class="file">
      <summary>All that the run was given</summary>
      <${Output} text=${evidence.inputs} search=${search} most=${200} />
    </details>`
    }`;
}

const onceUnpacked = (Part) => (given) => {
  if (!given.run.evidence) return remark(given.run.dir ? "Not in this page." : "None.");
  return given.evidence && html`<${Part} ...${given} />`;
};

export const SECTIONS = {
  Result: Outcome,
  Steps,
  Answer: onceUnpacked(Answer),
  Diff: onceUnpacked(Changes),
  Checks: onceUnpacked(Checks),
  Tokens: onceUnpacked(Tokens),
  "Set-up": onceUnpacked(SetUp),
};
