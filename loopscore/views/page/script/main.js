// Shows the view that the address names. The summary is plain HTML, and needs no script.
import { usePlace } from "./address.js";
import { chosenRuns, page } from "./choosing.js";
import { useUnreadRuns } from "./evidence.js";
import { html, render, useLayoutEffect } from "./libraries.js";
import { RunList } from "./list.js";
import { RunView } from "./run.js";
import { enlivenTables } from "./tables.js";

const VIEWS = new Map([
  ["runs", RunList],
  ["run", RunView],
]);
const scrolledTo = new Map();

function Viewer() {
  const { view, choices } = usePlace();
  const View = VIEWS.get(view);
  const unread = useUnreadRuns(page.runs, Boolean(choices.search));
  useLayoutEffect(() => {
    document.body.dataset.view = View ? view : "summary";
    const pastVerdict = view.startsWith("past-") && document.getElementById(view);
    if (pastVerdict) {
      pastVerdict.closest("details").open = true;
      pastVerdict.scrollIntoView({ block: "center" });
    } else {
      scrollTo(0, scrolledTo.get(location.hash) ?? 0);
    }
  }, [view, choices.run]);
  return View && html`<${View} runs=${chosenRuns(choices)} choices=${choices} unread=${unread} />`;
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => scrolledTo.set(location.hash, scrollY));
enlivenTables();
render(html`<${Viewer} />`, document.getElementById("viewer"));
