// One job: what it is, what it waits for, and what has happened to it.
import { link, linkTo, to } from "./address.js";
import { el } from "./dom.js";
import { read } from "./feeds.js";
import { blockers, count, duration, field, fromNow, moment, secondsSince, stateOf } from "./format.js";
import { graphCard } from "./graph.js";
import { logCard } from "./log.js";
import { badge, block, buttons, card, facts, heading, joined, note, shown, stateBadge } from "./parts.js";
import { jobAction } from "./selection.js";
import { jobLink, signalAction, stepsCard, waitsFor } from "./steps.js";

export const readJob = (id) => read(`jobs/${encodeURIComponent(id)}`, { details: true, preview: true }, 1000);

// The options that the page shows in a way of their own. Any other is shown as the API gives it.
const worded = ["attempts", "schedule", "scheduled_at", "priority", "group", "tenant", "debounce", "expires", "traceparent",
  "headers", "idempotency_key", "job_timeout", "after_jobs", "after_batches", "when"];

function otherOptions(options) {
  const names = Object.keys(options).map((key) => key.replace(/_base64$/, "")).filter((name) => !worded.includes(name));
  return names.map((name) => `${name}=${field(options, name)}`).join(", ");
}

function jobFacts(job) {
  const { options, queue } = job;
  const others = (name) => (options[name] ? link(to("jobs", "", { queue, [name]: options[name] }), options[name]) : field(options, name));
  return facts({
    "Queue": linkTo("queue", queue),
    "Batch": linkTo("batch", job.batch),
    "Parent": job.parent && jobLink(job.parent),
    "Attempts": `${count(job.attempts)} of ${count(options.attempts)}`,
    "Running for": job.state === "running" && job.started_at && duration(secondsSince(job.started_at)),
    "Held up": !job.waits_at && blockers[job.blocked_by]?.[2],
    "Waits for": waitsFor(job),
    "Unread signals": job.unread_signals,
    "Due": job.due_at && `${moment(job.due_at)}, ${fromNow(job.due_at)}`,
    "Progress": field(job, "progress"),
    "Schedule": options.schedule && [linkTo("schedule", options.schedule), ` for ${moment(options.scheduled_at)}`],
    "Priority": options.priority,
    "Group": others("group"),
    "Tenant": others("tenant"),
    "Debounce key": field(options, "debounce"),
    "Expires": typeof options.expires === "number" ? `after ${duration(options.expires)}` : moment(options.expires),
    "Trace": options.traceparent,
    "Headers": options.headers && block(Object.entries(options.headers).map((header) => header.join("=")).join("\n")),
    "Idempotency key": field(options, "idempotency_key"),
    "Timeout": options.job_timeout && duration(options.job_timeout),
    "Other options": otherOptions(options),
    "Crashes": job.crashes,
    "Checkpoint": job.checkpoint_bytes && `${count(job.checkpoint_bytes)} bytes`,
  });
}

// The payload or the output of `holder`, if it has one.
export function contentsCard(holder, name, title) {
  const key = Object.keys(holder).find((each) => each.startsWith(name));
  if (!holder[key]) return null;
  const summary = joined([key.includes("_start") && "only the start", key.endsWith("_base64") && "not all text"], ", ");
  return card({ id: name, title, summary }, block(field(holder, key.replace("_base64", ""))));
}

function step(mark, time, details = [], ...more) {
  return el("li", {}, el("p", {}, mark, el("span", {}, joined(details, " · ")), el("time", {}, moment(time))), more);
}

function runStep(run) {
  const took = (new Date(run.finished_at) - new Date(run.started_at)) / 1000;
  const [error, consumer] = ["error", "consumer"].map((name) => field(run, name));
  return step(
    stateBadge(run.end), run.finished_at ?? run.started_at,
    [run.attempt > 0 && `attempt ${run.attempt}`, consumer && ["on ", linkTo("consumer", consumer)],
      run.release && `release ${run.release}`, took >= 0 && duration(took)],
    error && el("samp", { class: "bad", tabindex: 0 }, error));
}

function historyCard(job) {
  const present = job.state !== "waiting" && runStep({ ...job, end: stateOf(job), attempt: job.attempts });
  return card({ id: "history", title: "History" },
    el("ol", {}, step(badge("", "Submitted"), job.submitted_at), job.runs.map(runStep), present));
}

export function jobPage({ name, query }) {
  const feed = readJob(name);
  return [
    heading("Job", `#${name}`, feed.value && [stateBadge(stateOf(feed.value)), buttons(signalAction(feed.value), jobAction(feed.value))]),
    shown(feed, (job) => [
      card({ id: "facts" }, field(job, "error") && block(field(job, "error"), { class: "bad" }), jobFacts(job)), graphCard(job),
      stepsCard(job, query),
      contentsCard(job, "payload", "Payload"), contentsCard(job, "output", "Output"), logCard(job), historyCard(job),
    ]),
    feed.error?.status === 404 && note(link(to("jobs", "", { payload: name }), `Search the payloads for ${name}`)),
  ];
}
