// Each run's evidence lies compressed at the end of the page, and is unpacked when it is wanted.
import { useEffect, useState } from "./libraries.js";

const pageIsRead = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
const searchable = new Map();
const BATCH = 50;

async function unpack(id) {
  await pageIsRead;
  const packed = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(packed.length).map((_, index) => packed.charCodeAt(index));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

/** Undefined while it is being unpacked, and where the page has none. */
export function useEvidence(run) {
  const id = run?.evidence;
  const [found, setFound] = useState({});
  useEffect(() => {
    let isWanted = true;
    if (id) unpack(id).then((evidence) => isWanted && setFound({ id, evidence }));
    return () => {
      isWanted = false;
    };
  }, [id]);
  return found.id === id ? found.evidence : undefined;
}

function textIn(data) {
  if (typeof data === "string") return data;
  return Object.values(data ?? {})
    .map(textIn)
    .join("\n");
}

export function mentions(run, search) {
  const wanted = search.toLowerCase();
  run.text ??= textIn([run.label, run.why, run.facets]).toLowerCase();
  return run.text.includes(wanted) || Boolean(searchable.get(run.evidence)?.includes(wanted));
}

/** Unpacks all evidence for `mentions`, from the first search on. Gives the number of runs left to read. */
export function useUnreadRuns(runs, isSearching) {
  const [, setRead] = useState(0);
  const unread = isSearching ? runs.filter((run) => run.evidence && !searchable.has(run.evidence)) : [];
  useEffect(() => {
    const read = async (run) => searchable.set(run.evidence, textIn(await unpack(run.evidence)).toLowerCase());
    Promise.all(unread.slice(0, BATCH).map(read)).then(() => setRead(searchable.size));
  }, [unread.length]);
  return unread.length;
}
