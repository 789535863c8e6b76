// Builds the page. Strings only ever become text nodes, so nothing that a user wrote is markup.

export const byId = (id) => document.getElementById(id);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export function el(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);

// Gives `parent` these children, but keeps the nodes that are unchanged, and with them the focus,
// the selection and the scroll position.
export function patch(parent, children) {
  const fresh = children.flat().filter(Boolean);
  fresh.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (!(child instanceof Node && old.isEqualNode(child))) old.replaceWith(child);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Shows `rows`, each a key and its cells, in a section's table. A row stays the same node for as
// long as its key is shown.
export function fillTable(section, rows, summary) {
  const headings = section.querySelectorAll("th");
  const body = section.querySelector("tbody");
  const wanted = new Set(rows.map((row) => String(row.key)));
  for (const tr of [...body.rows]) if (!wanted.has(tr.dataset.key)) tr.remove();
  const kept = new Map([...body.rows].map((tr) => [tr.dataset.key, tr]));

  rows.forEach(({ key, cells }, i) => {
    const tr = kept.get(String(key)) ?? el("tr", { "data-key": key });
    if (body.rows[i] !== tr) body.insertBefore(tr, body.rows[i] ?? null);
    patch(tr, cells.map((cell, column) => {
      const heading = headings[column];
      return el("td", { class: heading.className, "data-label": heading.textContent }, cell);
    }));
  });
  section.querySelector("table").hidden = rows.length === 0;
  section.querySelector(".empty").hidden = rows.length > 0 || summary !== "";
  setText(section.querySelector(".count"), summary);
}
