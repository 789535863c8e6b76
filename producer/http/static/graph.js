// A job between its neighbours in the graph of dependencies.
import { to } from "./address.js";
import { el, svg } from "./dom.js";
import { count, isFinal, plural } from "./format.js";
import { badge, card, joined, note, stateBadge } from "./parts.js";

const conditions = { succeeded: "if all succeeded", failed: "if any did not succeed", ended: "however they ended" };

const isBatch = (entry) => entry.id === null;
const keyOf = (entry) => (isBatch(entry) ? `batch ${entry.batch}` : `job ${entry.id}`);
const hrefOf = (entry) => entry.state && (isBatch(entry) ? to("batch", entry.batch) : to("job", entry.id));
const nameOf = (entry) => (isBatch(entry) ? `batch ${entry.batch}` : `#${entry.id}`);

function box(entry, { awaited = false, self = false } = {}) {
  const size = isBatch(entry) ? entry.state && plural(entry.jobs, "job") : entry.jobs > 1 && `and ${count(entry.jobs - 1)} more alike`;
  const state = !entry.state ? badge("", "Purged")
    : isBatch(entry) && !isFinal(entry.state) ? badge("", "Not ended") : stateBadge(entry.state);
  const href = !self && hrefOf(entry);
  // The queue comes last, since a long line is cut off.
  return el("li", { "data-key": keyOf(entry) },
    el(href ? "a" : "div", { href, class: `node ${awaited ? "awaited" : ""} ${self ? "self" : ""}` },
      el("strong", {}, nameOf(entry)), state,
      note(joined([awaited && "awaited", entry.state && entry.input_ended === false && "input not ended", size, entry.queue], " · "))));
}

// The boxes of a column are equally high and centred, so row i of n is at a known height. `open`
// has a value for each row: whether its edge is still waited on.
function edges(open, rows, inward) {
  const paths = open.map((awaited, i) => {
    const y = 50 + (100 * (i - (open.length - 1) / 2)) / rows;
    const [from, until] = inward ? [y, 50] : [50, y];
    return svg("path", { class: awaited && "awaited", d: `M0 ${from}C55 ${from} 45 ${until} 100 ${until}` });
  });
  return el("div", { class: "edges" }, svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true }, paths));
}

export function graphCard(job) {
  const { prerequisites = [], awaiting = [], dependents = [] } = job;
  if (prerequisites.length + dependents.length === 0) return null;
  // Of many prerequisites, those that are awaited need not be among the first.
  const awaited = new Set(awaiting.map(keyOf));
  const before = [...awaiting, ...prerequisites.filter((entry) => !awaited.has(keyOf(entry)))];
  const more = (any) => (any ? [el("li", {}, el("div", { class: "node more" }, "and more"))] : []);
  const left = [
    ...before.map((entry) => box(entry, { awaited: awaited.has(keyOf(entry)) })),
    ...more(job.more_prerequisites || job.more_awaiting),
  ];
  const right = [...dependents.map((entry) => box(entry)), ...more(job.more_dependents)];
  const rows = Math.max(left.length, right.length);
  const column = (id, label, boxes) => el("ul", { id, "aria-label": label }, boxes);

  const summary = prerequisites.length > 0 && [
    `Runs once all before it have ended, ${conditions[job.options.when ?? "succeeded"]}`,
    job.options.with_results ? ", and gets their results. " : ". ",
    awaiting.length > 0 && el("b", {}, `It awaits ${awaiting.slice(0, 3).map(nameOf).join(", ")}${awaiting.length > 3 ? " and more" : ""}.`),
  ];
  return card({ id: "graph", title: "Dependencies", summary }, el("div", { class: "graph" },
    left.length > 0 && [column("prerequisites", "Prerequisites", left), edges(left.map((_, i) => i < awaiting.length), rows, true)],
    column("this-job", "This job", box(job, { self: true })),
    right.length > 0 && [edges(right.map(() => false), rows, false), column("dependents", "Dependents", right)]));
}
