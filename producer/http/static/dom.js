// Builds the page. Strings only ever become text nodes, so nothing that a user wrote is markup.

export const byId = (id) => document.getElementById(id);

const handlers = ["onclick", "oninput", "onsubmit"];
const nodesOf = (children) => children.flat(Infinity).filter((child) => child || child === 0)
  .map((child) => (child instanceof Node ? child : new Text(child)));

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) node[name] = value;
    else if (value || value === 0) node.setAttribute(name, value);
  }
  node.append(...nodesOf(children));
  return node;
}

// Attributes and children that are false, empty or missing are left out.
export function el(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Whether a <details> is open is up to the reader.
function update(old, fresh) {
  if (old instanceof Text) {
    // A log only grows, and replacing its text would drop the reader's selection.
    if (!fresh.data.startsWith(old.data)) old.data = fresh.data;
    else if (fresh.length > old.length) old.appendData(fresh.data.slice(old.length));
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of handlers) old[name] = fresh[name];
  patch(old, [...fresh.childNodes]);
}

// Nodes are told apart by their kind and their `id` or `data-key`, and failing that by their order.
function keyed(nodes) {
  const seen = new Map();
  return new Map(nodes.map((node) => {
    const key = `${node.nodeName} ${node.id || (node.dataset?.key ?? "")}`;
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return [`${seen.get(key)} ${key}`, node];
  }));
}

// Makes the children of `parent` like these, but keeps its nodes, and with them the focus, the
// selection, the scroll position and what has been typed.
export function patch(parent, children) {
  const [had, wanted] = [keyed([...parent.childNodes]), keyed(nodesOf(children))];
  for (const [key, old] of had) if (!wanted.has(key)) old.remove();
  let next = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const node = had.get(key) ?? fresh;
    if (node !== fresh) update(node, fresh);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export const setText = (node, text) => patch(node, [text]);
