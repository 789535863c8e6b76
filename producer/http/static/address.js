// All that selects a view is in the address, as #KIND/NAME?QUERY, so that any view can be shared.
import { queryOf } from "./api.js";
import { el } from "./dom.js";

export function here() {
  const [, kind, name = "", query] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?(.*)$/);
  // Unlike decodeURIComponent, this takes a mistyped escape too.
  const decoded = new URLSearchParams(`name=${name}`).get("name");
  return { kind, name: decoded, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const to = (kind, name = "", query = {}) =>
  `#${kind}${name === "" ? "" : `/${encodeURIComponent(name)}`}${queryOf(query)}`;

// This page, with some of its parameters changed.
export function hereWith(changes) {
  const { kind, name, query } = here();
  return to(kind, name, { ...query, ...changes });
}

export const link = (href, ...children) => el("a", { href }, children);
export const linkTo = (kind, name) => link(to(kind, name), kind === "job" ? `#${name}` : name);
