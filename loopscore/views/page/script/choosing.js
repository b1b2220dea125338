// Which runs an address means, in which order, and which run stands beside another.
import { mentions } from "./evidence.js";

export const page = JSON.parse(document.getElementById("runs").textContent);

const byName = new Intl.Collator("en", { numeric: true });

function sorted(runs, sort) {
  const key = sort.replace(/^-/, "");
  const direction = key === sort ? 1 : -1;
  const compare = (a, b) => (typeof a === "string" ? byName.compare(a, b) : a - b);
  const known = runs.filter((run) => run[key] != null);
  known.sort((a, b) => direction * compare(a[key], b[key]));
  return [...known, ...runs.filter((run) => run[key] == null)];
}

export function chosenRuns(choices) {
  const filters = Object.keys(page.facets).filter((facet) => choices[facet]);
  const runs = page.runs
    .filter((run) => filters.every((facet) => run.facets[facet]?.includes(choices[facet])))
    .filter((run) => !choices.search || mentions(run, choices.search));
  return sorted(runs, choices.sort ?? "");
}

/** The run that meets the first wish; among equals, the second; and so on. */
function best(runs, ...wishes) {
  const narrowed = (left, wish) => (left.some(wish) ? left.filter(wish) : left);
  return wishes.reduce(narrowed, runs)[0];
}

const isScored = (run) => run.passed != null;

export function mostTelling(runs) {
  return best(runs, isScored, (run) => !run.passed);
}

/** The other runs of its task. Both sides of --against may show one stored run, which is no other. */
export function neighboursOf(run) {
  const isSame = (other) => other === run || (run.dir && other.dir === run.dir);
  return page.runs.filter((other) => other.task === run.task && !isSame(other));
}

export function counterpartOf(run) {
  const isOwn = (other) => other.variant === run.variant;
  const isPaired = (other) =>
    page.baselines[run.variant] === other.variant || page.baselines[other.variant] === run.variant;
  const hasPassed = (other) => other.passed;
  const isComparable = (other) => !page.against || isPaired(other) || isOwn(other);
  return best(
    neighboursOf(run).filter((other) => isScored(other) && isComparable(other)),
    ...(run.passed ? [isPaired, (other) => !other.passed] : [hasPassed, isPaired, isOwn]),
    (other) => other.whole,
  );
}
