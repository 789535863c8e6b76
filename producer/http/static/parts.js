// The pieces that pages are made of.
import { hereWith, link, to } from "./address.js";
import { el, svg } from "./dom.js";
import { count, states } from "./format.js";

export const pageSize = 50;

export const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);
export const stateBadge = (state) => badge(...(states[state] ?? ["", state]));
export const note = (...text) => el("small", {}, text);
export const named = (name, below) => [el("strong", {}, name), below && note(below)];
export const nothing = () => el("span", { class: "zero" }, "–");
export const sample = (text, tone = "") => text && el("samp", { class: tone, title: text }, text);
export const block = (text, attributes = {}) => el("pre", { tabindex: 0, ...attributes }, text);
export const empty = (...text) => el("p", { class: "empty" }, text);
export const buttons = (...some) => el("div", { class: "buttons" }, some);
export const joined = (items, separator) => items.filter(Boolean).map((item, i) => [i > 0 && separator, item]);

export function figure(number, href, tone = "") {
  return el(number && href ? "a" : "span", { href: number && href, class: number ? `figure ${tone}` : "zero" }, count(number));
}

// A page's title, which takes the focus when the page opens, and what stands beside it.
export function heading(kind, name, ...more) {
  return el("header", { id: "heading" },
    el("h2", { tabindex: -1 }, kind && el("span", { class: "zero" }, `${kind} `), name), more);
}

export function card({ id, title, summary, tools, width = "" }, ...body) {
  return el("section", { id, class: `card ${width}` },
    title && el("header", {}, el("h3", {}, title), el("p", { class: "count" }, summary), tools), body);
}

// A column is its title, or that and its class. A row is a key, and a cell for each column.
export function table(columns, rows, ...ifEmpty) {
  if (rows.length === 0) return empty(ifEmpty);
  const heads = columns.map((column) => [column].flat());
  return el("table", {},
    el("thead", {}, el("tr", {}, heads.map(([title, kind]) => el("th", { class: kind }, el("span", {}, title))))),
    el("tbody", {}, rows.map(([key, ...cells]) => el("tr", { "data-key": key },
      heads.map(([title, kind], i) => el("td", { class: kind, "data-label": title }, cells[i]))))));
}

export function facts(entries) {
  return el("dl", { class: "facts" }, Object.entries(entries).filter(([, value]) => value)
    .map(([name, value]) => el("div", { "data-key": name }, el("dt", {}, name), el("dd", {}, value))));
}

// What `show` makes of a feed's value, under the error of its last reading if that failed.
export function shown({ value, error }, show) {
  return [
    error && el("p", { class: "banner bad", role: "alert", "data-key": "error" }, error.message),
    value === undefined ? !error && empty("Loading…") : show(value),
  ];
}

// A bar of `total`, filled with [amount, tone] parts and divided into `cells` if they are few.
export function bar(parts, total, label, cells = 1) {
  let start = 0;
  const fills = parts.filter(([amount]) => amount > 0).map(([amount, tone]) => {
    const x = start;
    start += (100 * amount) / total;
    return svg("rect", { class: tone, x: `${x}%`, width: `${start - x}%`, height: "100%" });
  });
  const gaps = Array.from({ length: cells <= 16 ? cells - 1 : 0 }, (_, i) =>
    svg("rect", { class: "gap", x: `${(100 * (i + 1)) / cells}%`, width: 2, height: "100%" }));
  return svg("svg", { class: "bar", role: "img" }, svg("title", {}, label), fills, gaps);
}

// Links that set one parameter of this page. The first choice is the default, and has no value.
export function tabs(label, name, chosen, choices) {
  return el("nav", { class: "tabs", "aria-label": label }, choices.map(([value, ...text]) =>
    el("a", { href: hereWith({ [name]: value, cursor: null }), "aria-current": value === (chosen ?? null) }, text)));
}

// For a list that the producer pages. The browser's Back is the way to the page before.
export function pager({ cursor }, next) {
  return (cursor || next) && el("nav", { class: "pager", "aria-label": "Pages" },
    cursor && el("a", { href: hereWith({ cursor: null }), "data-key": "first" }, "First page"),
    next && el("a", { href: hereWith({ cursor: next }), "data-key": "next", rel: "next" }, "Next page"));
}

export function filterBox(what, { filter }) {
  const oninput = ({ target }) => location.replace(hereWith({ filter: target.value || null, cursor: null }));
  return el("input", { type: "search", placeholder: "Filter", "aria-label": `Filter ${what}`, value: filter, oninput });
}

// For a list that is all at hand: a card with a filter, and a page of the items whose `textOf` fits it.
export function listing({ id, title = `All ${id}`, items, textOf, query }, show) {
  const wanted = (query.filter ?? "").trim().toLowerCase();
  const matching = items.filter((item) => textOf(item).toLowerCase().includes(wanted));
  const from = Number(query.cursor) < matching.length ? Number(query.cursor) : 0;
  const page = matching.slice(from, from + pageSize);
  return card(
    {
      id, title,
      summary: page.length > 0 && page.length < items.length
        && `${count(from + 1)}–${count(from + page.length)} of ${count(matching.length)}`,
      tools: filterBox(id, query),
    },
    wanted && page.length === 0 ? empty("None fits that filter.") : show(page),
    pager(query, from + pageSize < matching.length && from + pageSize));
}

export const seeAll = (kind, query) => el("p", { class: "tools" }, link(to(kind, "", query), `All ${kind}`));

export function input(name, label, value, attributes = {}) {
  return el("label", {}, el("span", {}, label), el("input", { name, value, autocomplete: "off", ...attributes }));
}

export function choice(name, label, chosen, choices) {
  return el("label", {}, el("span", {}, label), el("select", { name },
    choices.map(([value, text]) => el("option", { value, selected: value === chosen }, text))));
}
