// Retrying and cancelling: one job, or all that a filter selects.
import { action, ask } from "./actions.js";
import { call } from "./api.js";
import { isFinal, plural } from "./format.js";

// The filters of a list, and their labels.
export const filters = {
  payload: "Payload has", error: "Error has", queue: "Queue", batch: "Batch", tenant: "Tenant", group: "Group",
  consumer: "Consumer", release: "Release", cause: "Cause", since: "Submitted since", until: "Submitted before",
};

// Why a retry leaves a job alone, by the field of the answer that counts such jobs.
const leftAlone = {
  outdated: "a later job has the same debounce key",
  in_cycle: "a retry would close a cycle of dependencies",
};

// A sentence for each reason that applies, after a space.
const describeLeftAlone = (counts) => Object.entries(leftAlone).filter(([field]) => counts[field] > 0)
  .map(([field, why]) => ` ${plural(counts[field], "job")} left alone: ${why}.`).join("");

async function change(id, verb, parameters) {
  const { matched, state } = await call("POST", `jobs/${id}/${verb}`, parameters);
  if (!matched) return `Nothing to do: job #${id} is already ${state}.`;
  if (verb === "retry") return `Job #${id} will run again.`;
  return `Job #${id} is ${state === "running" ? "being stopped" : "cancelled"}.`;
}

export function jobAction({ id, state }) {
  if (!isFinal(state)) {
    const text = state === "running" ? "Its handler is stopped, wherever it has got to." : "It will not run, unless it is retried.";
    return action("Cancel…", `Cancel job ${id}`,
      () => ask({ title: `Cancel job #${id}?`, text, yes: "Cancel the job", destroys: true }, () => change(id, "cancel")), "danger");
  }
  const retry = () => change(id, "retry", { state });
  if (state !== "succeeded") return action("Retry", `Retry job ${id}`, retry);
  return action("Run again…", `Run job ${id} again`, () => ask({
    title: `Run job #${id} again?`, text: "It has succeeded. Its output will be lost.", yes: "Run again", destroys: true,
  }, retry));
}

// Counts the jobs in `state` that `filter` selects, and asks before it retries or cancels them.
export function selectionAction(text, filter, state, allQueues = []) {
  const [route, verb, done] = isFinal(state) ? ["retry", "Retry", "will run again"] : ["cancel", "Cancel", "cancelled"];
  const which = Object.entries(filter).map(([name, value]) => `${filters[name]}: ${value}`).join(" · ") || "In every queue";
  // The producer changes no jobs that are chosen by their state and time alone.
  const narrow = Object.keys(filter).some((name) => name !== "since" && name !== "until");
  if (!narrow && route === "cancel") return null;
  const scopes = narrow ? [{}] : allQueues.filter((queue) => queue[state] > 0).map(({ name }) => ({ queue: name }));
  const apply = async (mode) => {
    const total = { matched: 0, outdated: 0, in_cycle: 0 };
    for (const scope of scopes) {
      const answer = await call("POST", route, { ...filter, ...scope, state, ...mode });
      for (const field of Object.keys(total)) total[field] += answer[field] ?? 0;
    }
    return total;
  };
  return action(text, `${verb} all ${state} jobs. ${which}`, async () => {
    const counted = await apply({ dry_run: true });
    const { matched } = counted;
    const others = describeLeftAlone(counted);
    if (matched === 0) return others ? `Nothing to do.${others}` : `Nothing to do: no ${state} job matches.`;
    const effect = route === "retry" ? "Each gets fresh attempts" : state === "running" ? "Their handlers are stopped" : "They will not run";
    return ask({
      title: `${verb} ${plural(matched, `${state} job`)}?`, yes: `${verb} them`, destroys: route === "cancel",
      text: `${which}. ${effect}. Any that come to match before you answer are included.${others}`,
    }, async () => {
      const total = await apply({ yes: route === "cancel" || null });
      return `${plural(total.matched, "job")} ${done}.${describeLeftAlone(total)}`;
    });
  }, route === "cancel" && "danger");
}
