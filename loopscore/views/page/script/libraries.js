// The libraries in ../vendor. Preact sets text as text, and no script here sets HTML.
export const { html, render, useEffect, useLayoutEffect, useMemo, useState } = htmPreact;
export const { lexer } = marked;
