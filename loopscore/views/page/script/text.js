// Text from agents: plain, as Markdown and as a diff. None of it becomes HTML, a link or a request.
import { html, lexer, useMemo, useState } from "./libraries.js";

const LONGEST_MARKDOWN = 30_000;
const MOST_EMPHASIS = 2000; // the parser takes seconds over ten times as many
const LINE = /[^\n]{1,200}\n?|\n/g; // a very long line counts as several
const TAGS = { paragraph: "p", heading: "h4", blockquote: "blockquote", strong: "b", em: "i", del: "s" };
const DIFF_TONES = { "+": "added", "-": "removed", "@": "hunk" };

function highlighted(text, search) {
  if (!search) return text;
  const pattern = new RegExp(`(${search.replace(/[^\w\s]/g, "\\$&")})`, "i");
  return text.split(pattern).map((part, index) => (index % 2 ? html`<mark>${part}</mark>` : part));
}

/** A long text shows its start and end until it is opened, or holds what was searched for. */
export function Output({ text, search, most = 10, tone }) {
  const [isOpen, setOpen] = useState(false);
  const lines = text.trimEnd().match(LINE) ?? [];
  const isFound = search && text.toLowerCase().includes(search.toLowerCase());
  if (isOpen || isFound || lines.length <= most + 2) {
    return html`<pre class=${tone}>${highlighted(lines.join(""), search)}</pre>`;
  }
  const [start, end] = [lines.slice(0, most / 2), lines.slice(-most / 2)].map((part) => part.join(""));
  const more = html`<button onClick=${() => setOpen(true)}>Show ${lines.length - most} more lines</button>`;
  return html`<pre class=${tone}>${start}${more}${end}</pre>`;
}

function drawn(token, search) {
  const inside = (parent) => parent.tokens.map((each) => drawn(each, search));
  const row = (cells) => html`<tr>${cells.map((cell) => html`<td>${inside(cell)}</td>`)}</tr>`;
  if (token.type in TAGS) return html`<${TAGS[token.type]}>${inside(token)}<//>`;
  switch (token.type) {
    case "list": {
      const items = token.items.map((item) => html`<li>${inside(item)}</li>`);
      return token.ordered ? html`<ol start=${token.start}>${items}</ol>` : html`<ul>${items}</ul>`;
    }
    case "table":
      return html`<table>${[token.header, ...token.rows].map(row)}</table>`;
    case "code":
      return html`<pre>${highlighted(token.text, search)}</pre>`;
    case "codespan":
      return html`<code>${highlighted(token.text, search)}</code>`;
    case "link":
      return token.text === token.href ? token.href : [inside(token), ` (${token.href})`];
    case "text":
    case "escape":
      return token.tokens ? inside(token) : highlighted(token.text, search);
    case "hr":
      return html`<hr />`;
    case "space":
      return null;
    default:
      return token.raw;
  }
}

export function Markdown({ text, search }) {
  const parts = useMemo(() => {
    if (text.length > LONGEST_MARKDOWN || text.split(/[*_]/).length > MOST_EMPHASIS) return false;
    try {
      return lexer(text).map((token) => drawn(token, search));
    } catch {
      return false; // nested too deeply
    }
  }, [text, search]);
  return parts ? html`<div class="prose">${parts}</div>` : html`<${Output} text=${text} search=${search} />`;
}

function FileDiff({ patch, search }) {
  const [head] = patch.split(/^@@/m, 1);
  const hunks = patch.slice(head.length);
  const name = head.match(/^diff --git .* "?[ab]\/(.*?)"?$/m)?.[1] ?? "Changes";
  const lines = (hunks || head).trimEnd().split("\n");
  const count = (sign) => (hunks ? lines.filter((line) => line[0] === sign).length : 0);
  const shown = (line) => html`<div class=${DIFF_TONES[line[0]]}>${highlighted(line, search) || " "}</div>`;
  return html`<details class="file" open=${lines.length <= 300}>
    <summary>
      <code>${name}</code> <span class="passed">+${count("+")}</span> <span class="failed">−${count("-")}</span>
    </summary>
    <pre>${lines.map(shown)}</pre>
  </details>`;
}

export function Diff({ patch, search }) {
  return patch.split(/^(?=diff --git )/m).map((part) => html`<${FileDiff} patch=${part} search=${search} />`);
}
