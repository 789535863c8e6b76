// A job's steps on a timeline, what it waits for, and the dialog that sends it a signal.
import { action, ask } from "./actions.js";
import { hereWith, link, linkTo, to } from "./address.js";
import { call } from "./api.js";
import { el } from "./dom.js";
import { read } from "./feeds.js";
import { count, duration, field, fromNow, isFinal, moment, secondsSince } from "./format.js";
import { bar, card, input, joined, named, pageSize, sample, shown, stateBadge, table } from "./parts.js";

export const jobLink = (id) => link(to("job", id), `job ${id}`);
const children = (step) => (step.job ? jobLink(step.job) : linkTo("batch", step.batch));
const isWait = (step) => step.kind !== "work" && step.kind !== "submit";

function awaited(step) {
  const what = step.kind === "sleep" ? "a sleep" : step.signals ? `the signal ${step.signals.join(" or ")}` : children(step);
  return [what, step.status === "waiting" && step.due_at && ` until ${moment(step.due_at)}, ${fromNow(step.due_at)}`];
}

// The page of steps that the address asks for, or else the last.
function pageOf(job, query) {
  const from = Number(query.cursor) || Math.max((job.last_step ?? 0) - pageSize + 1, 1);
  const feed = from === 1 ? { value: job } : read(`jobs/${job.id}`, { details: true, preview: true, steps_from: from }, 1000);
  return { from, feed };
}

function openWaits(job) {
  const steps = pageOf(job, {}).feed.value?.steps ?? [];
  return (job.waits_at ?? []).map((name) => steps.findLast((step) => step.name === name) ?? { name });
}

export function waitsFor(job) {
  return job.waits_at && joined(openWaits(job).map((step) => [step.kind && [awaited(step), ", at "], `step ${step.name}`]), "; ");
}

function outcome(step) {
  const result = sample((field(step, "result") ?? field(step, "result_start") ?? "").slice(0, 200).trim());
  if (step.status === "failed") return sample(field(step, "error"), "bad");
  if (step.signal) return [step.signal, " ", result];
  if (isWait(step)) return awaited(step);
  return step.kind === "submit" ? children(step) : [result, step.undo_job && [" undo: ", jobLink(step.undo_job)]];
}

function timeline(job, steps) {
  // In seconds before now. A wait that was never ended is drawn up to the job's end.
  const startOf = (step) => secondsSince(step.started_at);
  const endOf = (step) => (step.finished_at ?? job.finished_at ? secondsSince(step.finished_at ?? job.finished_at) : 0);
  const first = Math.max(...steps.map(startOf));
  const span = Math.max(first - Math.min(...steps.map(endOf)), 0.001);
  return table(["Step", "Status", "Started", "Took", "Timeline", "Result"], steps.map((step, i) => {
    const took = Math.max(startOf(step) - endOf(step), 0);
    const tone = step.status === "failed" ? "bad" : isWait(step) ? "zero" : "info";
    return [
      `${i} ${step.name}`, named(step.name, step.kind !== "work" && step.kind), stateBadge(step.status), moment(step.started_at),
      duration(took), bar([[first - startOf(step), "blank"], [Math.max(took, span / 30), tone]], span * (31 / 30), duration(took)),
      outcome(step),
    ];
  }), "These steps are forgotten.");
}

export function stepsCard(job, query) {
  if (!job.last_step) return null;
  const { from, feed } = pageOf(job, query);
  const last = Math.min(from + pageSize - 1, job.last_step);
  const pageLink = (cursor, text) => el("a", { href: hereWith({ cursor }), "data-key": text }, text);
  return card({ id: "steps", title: "Steps", summary: job.last_step > pageSize && `${count(from)}–${count(last)} of ${count(job.last_step)}` },
    shown(feed, ({ steps }) => timeline(job, steps.slice(0, pageSize))),
    job.last_step > pageSize && el("nav", { class: "pager", "aria-label": "Steps" },
      from > 1 && pageLink(Math.max(from - pageSize, 1), "Earlier"), last < job.last_step && pageLink(last + 1, "Later")));
}

export function signalAction(job) {
  if (isFinal(job.state) || !job.last_step) return null;
  const [awaitedName] = openWaits(job).flatMap((step) => step.signals ?? []);
  return action("Send a signal", `Send job ${job.id} a signal`, () => ask(
    {
      title: `Send job ${job.id} a signal?`, yes: "Send",
      fields: [input("name", "Name", awaitedName, { required: true }), input("value", "Value, if any", "")],
    },
    async ({ name, value }) => {
      await call("POST", `jobs/${job.id}/signal`, { name }, null, value);
      return `Sent the signal ${name}.`;
    }));
}
