import { linkTo } from "./address.js";
import { deleteAction } from "./deleting.js";
import { read } from "./feeds.js";
import { blockers, count, jobStates, moment, sum } from "./format.js";
import { jobsCard } from "./jobs.js";
import { badge, bar, buttons, card, facts, heading, listing, named, note, shown, table } from "./parts.js";

const sizeOf = (batch) => sum(jobStates, (state) => batch[state]);
const openIn = (batch) => batch.waiting + batch.running;
const doneText = (batch) => `${count(sizeOf(batch) - openIn(batch))} / ${count(sizeOf(batch))}${batch.sealed ? "" : "+"}`;

function batchState(batch) {
  if (batch.stopped) return badge("bad", "Stopped");
  if (batch.running > 0) return badge("info", "Running");
  if (batch.waiting > 0) return badge(...(blockers[batch.blocked_by] ?? ["", "Waiting"]));
  if (!batch.sealed) return badge("", "Open");
  if (batch.failed > 0) return badge("bad", `${count(batch.failed)} failed`);
  return batch.cancelled > 0 ? badge("", `${count(batch.cancelled)} cancelled`) : badge("good", "Done");
}

function progress(batch) {
  const parts = [[batch.succeeded, "good"], [batch.failed, "bad"], [batch.cancelled, "zero"], [batch.running, "info"]];
  return bar(parts, sizeOf(batch), jobStates.map((state) => `${count(batch[state])} ${state}`).join(", "));
}

// Unfinished ones first, and a stream of single jobs does not push a large batch out.
export function mostTelling(batches) {
  const rank = (batch) => 2 * (openIn(batch) === 0) + (sizeOf(batch) <= 1);
  return batches.toSorted((a, b) => rank(a) - rank(b));
}

export function batchTable(batches) {
  return table([["Batch", "wide"], "State", "Progress", ["Done", "number"]], batches.map((batch) => [
    batch.name, named(linkTo("batch", batch.name), [linkTo("queue", batch.queue), ` · ${moment(batch.created_at)}`]),
    batchState(batch), progress(batch), doneText(batch),
  ]), "Nothing has been submitted.");
}

export function batchesPage({ query }) {
  const feed = read("batches");
  const items = mostTelling(feed.value?.batches ?? []);
  const textOf = (batch) => `${batch.name}\n${batch.queue}`;
  const wanted = query.filter?.trim();
  return [
    heading("", "Batches", note("The newest 100, and those that are running or head a queue. ",
      wanted && ["An older one opens by its name: ", linkTo("batch", wanted)])),
    shown(feed, () => listing({ id: "batches", title: "Unfinished first", items, textOf, query }, batchTable)),
  ];
}

export function batchPage({ name, query }) {
  const feed = read(`batches/${encodeURIComponent(name)}`, {}, 1000);
  return [
    heading("Batch", name, feed.value && [batchState(feed.value), buttons(deleteAction("batch", name))]),
    shown(feed, (batch) => [
      card({ id: "facts" }, facts({
        "Queue": linkTo("queue", batch.queue),
        "Created": moment(batch.created_at),
        "Done": doneText(batch),
        "Input": batch.sealed ? "Ended" : "Not ended: more jobs may come",
        "Held up": blockers[batch.blocked_by]?.[2],
        "Stopped": batch.stopped && "It reached its limit of failures",
        "Retries": batch.retries && count(batch.retries),
        "Duplicates": batch.duplicates && count(batch.duplicates),
      }), progress(batch)),
      jobsCard({ batch: name }, query, { counts: batch }),
    ]),
  ];
}
