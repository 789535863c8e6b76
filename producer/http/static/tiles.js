// The large figures at the top of a page, each a link to its jobs.
import { to } from "./address.js";
import { el } from "./dom.js";
import { count, duration, plural, rough, states, sum } from "./format.js";
import { lately } from "./history.js";

export function queueTiles(queues, consumers, points, scope = {}) {
  const total = (name) => sum(queues, (queue) => queue[name]);
  const oldest = Math.max(0, ...queues.map((queue) => queue.oldest_waiting_seconds));
  const slots = sum(consumers, (consumer) => consumer.slots);
  const notes = {
    waiting: oldest > 0 ? `the oldest for ${duration(oldest)}` : `${count(total("delayed"))} delayed`,
    running: `${count(sum(consumers, (consumer) => consumer.running))} of ${plural(slots, "slot")} in use`
      + (total("prefetched") > 0 ? `, ${count(total("prefetched"))} prefetched` : ""),
    succeeded: `${rough(lately(points, "succeeded"))} a second`,
    failed: total("recent_failures") > 0
      ? `${plural(total("recent_failures"), "failed attempt")} in the last minute`
      : `${count(total("cancelled"))} cancelled`,
  };
  return el("div", { class: "tiles", id: "tiles" }, Object.entries(notes).map(([state, text]) =>
    el("a", { id: state, class: "card", href: to("jobs", "", { ...scope, state }) },
      el("span", {}, states[state][1]),
      el("b", { class: state === "failed" && total(state) > 0 && "bad" }, count(total(state))),
      el("small", {}, text))));
}
