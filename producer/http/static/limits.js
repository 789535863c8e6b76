// The controls that a queue and a tenant have in common.
import { action, ask } from "./actions.js";
import { call } from "./api.js";
import { ratePer } from "./format.js";
import { choice, input } from "./parts.js";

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
  const { jobs, unit } = ratePer(rate);
  return `${Number(jobs.toPrecision(12))}/${unit}`;
}

// `scope` has the parameters that say whose limits they are, and `whom` says so in words. Only a
// whole queue has a `breaker`.
export function limitsAction({ queue, scope, whom, button = "Limits…", text }, { concurrency, rate, breaker }) {
  const was = breaker && (breaker === "off" ? "off" : "on");
  const fields = [
    input("concurrency", "Jobs at a time", concurrency, { inputmode: "numeric" }),
    input("rate", "Rate, such as 10/s or 30/min", rate && rateText(rate)),
    was && choice("breaker", "Breaker: run only probes while nearly every job fails", was, [["off", "Off"], ["on", "On"]]),
  ];
  return action(button, `Set the limits of ${whom}`, () => ask({ title: `Limits of ${whom}`, text, fields, yes: "Set" }, async (given) => {
    await call("POST", `queues/${queue}/limit`, {
      ...scope, concurrency: given.concurrency.trim() || "none", rate: given.rate.trim() || "none",
      breaker: given.breaker === was ? null : given.breaker,
    });
    return `The limits of ${scope?.tenant ?? whom} are set.`;
  }));
}
