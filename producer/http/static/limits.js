// The controls that a queue and a tenant have in common.
import { action } from "./actions.js";
import { call } from "./api.js";
import { input } from "./parts.js";

// `held` is the queue, or its tenant.
export function pauseAction(held, queue, tenant = null) {
  const [text, route, done] = held.paused || held.snoozed_until ? ["Resume", "resume", "resumed"] : ["Pause", "pause", "paused"];
  const whom = tenant === null ? queue : `${tenant} on ${queue}`;
  return action(text, `${text} ${whom}`, async () => {
    await call("POST", `queues/${queue}/${route}`, { tenant });
    return `${whom} is ${done}.`;
  });
}

function rateText(rate) {
  const [seconds, unit] = rate >= 1 ? [1, "s"] : rate >= 1 / 60 ? [60, "min"] : [3600, "h"];
  return `${Number((rate * seconds).toPrecision(12))}/${unit}`;
}

export const limitFields = (concurrency, rate) => [
  input("concurrency", "Jobs at a time", concurrency, { inputmode: "numeric" }),
  input("rate", "Rate, such as 10/s or 30/min", rate && rateText(rate)),
];

export const limitsGiven = ({ concurrency, rate }) => ({ concurrency: concurrency.trim() || "none", rate: rate.trim() || "none" });
