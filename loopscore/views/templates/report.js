// Text from agents enters the page as text nodes only.
const dialog = document.querySelector("dialog");
const panes = dialog.querySelectorAll("article");
const DIFF_TONES = { "+": "passed", "-": "failed", "@": "equivalent" };
let allRuns;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function outcome(run) {
  if (run.status !== "completed") return run.status;
  return run.passed ? "passed" : "failed";
}

function section({ title, passed, diff, parts }) {
  const tone = passed === undefined ? "" : passed ? "passed" : "failed";
  const made = element("details", "", element("summary", tone, tone ? `${title} (${tone})` : title));
  made.open = !passed;
  for (const [heading, text] of parts) {
    if (heading) made.append(element("h4", "", heading));
    if (!text) continue;
    const block = made.appendChild(element("pre", ""));
    for (const line of diff ? text.split(/^/m) : [text]) {
      block.append(diff && DIFF_TONES[line[0]] ? element("span", DIFF_TONES[line[0]], line) : line);
    }
  }
  return made;
}

function describe(run) {
  const parts = [element("p", "", run.figures)];
  if (run.message) parts.push(element("pre", "", run.message));
  parts.push(...(run.sections ?? []).map(section));
  if (run.dir) {
    const lead = run.sections ? "All of it is in" : "The page has no room for this run. It is in";
    parts.push(element("p", "quiet", `${lead} ${run.dir}`));
  }
  return parts;
}

function fill(pane, runs, chosen) {
  const [select, body] = pane.children;
  select.replaceChildren(...runs.map((run) => new Option(`${run.variant}, run ${run.repeat}: ${outcome(run)}`)));
  select.selectedIndex = runs.indexOf(chosen);
  select.onchange = () => body.replaceChildren(...describe(runs[select.selectedIndex]));
  pane.hidden = !chosen;
  if (chosen) select.onchange();
}

document.querySelector("#grid").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  const { task, variant, baseline } = target.dataset;
  allRuns ??= document.querySelector("#runs").textContent.trim().split("\n").map((line) => JSON.parse(line));
  const runs = allRuns.filter((run) => run.task === task);
  runs.sort((a, b) => a.variant.localeCompare(b.variant) || a.repeat - b.repeat);
  const own = runs.filter((run) => run.variant === variant);
  const others = runs.filter((run) => run.variant !== variant);
  fill(panes[0], runs, own.find((run) => !run.passed) ?? own[0]);
  fill(panes[1], runs, others.find((run) => run.variant === baseline) ?? others[0] ?? own[1]);
  dialog.querySelector("#task").textContent = task;
  dialog.showModal();
});
