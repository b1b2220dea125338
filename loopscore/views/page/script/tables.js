// A table is one stop for Tab, the arrow keys move within it, and a click on a row follows its link.
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const linksIn = (element) => [...element.querySelectorAll("a")];

function moveFocus(event) {
  const [link, table, move] = [event.target, event.currentTarget, MOVES[event.key]];
  if (!move || event.altKey || event.metaKey) return;
  const rows = [...table.rows].map(linksIn).filter((links) => links.length);
  const at = rows.findIndex((links) => links.includes(link));
  const row = rows[at + move[0]] ?? [];
  const next = row[Math.min(rows[at].indexOf(link) + move[1], row.length - 1)];
  if (!next) return;
  event.preventDefault();
  link.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

function followRow({ target }) {
  const isSelecting = !getSelection().isCollapsed;
  if (!target.closest("a") && !isSelecting) target.closest(".rows tr")?.querySelector("a")?.click();
}

export function enlivenTables() {
  for (const table of document.querySelectorAll("#summary table")) {
    for (const link of linksIn(table).slice(1)) link.tabIndex = -1;
    table.addEventListener("keydown", moveFocus);
  }
  addEventListener("click", followRow);
}
