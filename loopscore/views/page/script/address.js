// All that the reader has chosen is in the address, as in #runs?variant=a, so reloading and Back work.
import { useEffect, useState } from "./libraries.js";

function currentPlace() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { view, choices: Object.fromEntries(new URLSearchParams(query)) };
}

export function addressOf(view, choices = {}) {
  const query = new URLSearchParams(Object.entries(choices).filter(([, value]) => value));
  return query.size ? `#${view}?${query}` : `#${view}`;
}

/** Makes no entry in the history, so Back still leaves the view. */
export function replacePlace(view, choices) {
  location.replace(addressOf(view, choices));
  dispatchEvent(new Event("hashchange")); // the browser's own comes too late for a box that is typed in
}

export function usePlace() {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => {
    addEventListener("hashchange", () => setPlace(currentPlace()));
    setPlace(currentPlace());
  }, []);
  return place;
}
