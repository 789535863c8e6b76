import { action, ask } from "./actions.js";
import { to } from "./address.js";
import { call } from "./api.js";
import { count, jobStates, plural } from "./format.js";
import { input } from "./parts.js";

// `kind` is "queue" or "batch".
export function deleteAction(kind, name) {
  const section = kind === "queue" ? "queues" : "batches";
  return action("Delete…", `Delete ${kind} ${name}`, async () => {
    const counts = await call("POST", `${section}/${name}/delete`, { dry_run: true });
    const parts = jobStates.filter((state) => counts[state] > 0).map((state) => `${count(counts[state])} ${state}`);
    const jobs = plural(counts.jobs, "job") + (parts.length > 0 ? ` (${parts.join(", ")})` : "");
    return ask({
      title: `Delete ${kind} ${name}?`, yes: "Delete", destroys: true,
      text: `It goes for good, with its ${jobs} and their results. Running jobs are stopped.`,
      fields: input("name", "Type its name to confirm", "", { required: true }),
    }, async (given) => {
      if (given.name.trim() !== name) throw new Error(`that is not the name of the ${kind}`);
      const { complete } = await call("POST", `${section}/${name}/delete`, { yes: true, wait: "3s" });
      if (location.hash.split("?")[0] === to(kind, name)) location.hash = to(section);
      return `The ${kind} ${name} is ${complete ? "deleted" : "being deleted"}.`;
    });
  }, "danger");
}
