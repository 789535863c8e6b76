// One job and its history, in a dialog that is open while the address ends in #job/ID.
import { call } from "./api.js";
import { badge, byId, el, patch, setText } from "./dom.js";
import { blockers, count, duration, field, moment } from "./format.js";

const states = {
  waiting: ["", "Waiting"],
  running: ["info", "Running"],
  prefetched: ["info", "Prefetched"],
  succeeded: ["good", "Succeeded"],
  failed: ["bad", "Failed"],
  cancelled: ["", "Cancelled"],
  handed_back: ["warn", "Handed back"],
  interrupted: ["warn", "Interrupted"],
  snoozed: ["", "Snoozed"],
  lost: ["odd", "Consumer lost"],
};

const actions = {
  waiting: ["cancel", "Cancel job"],
  running: ["cancel", "Cancel job"],
  failed: ["retry", "Retry"],
  cancelled: ["retry?state=cancelled", "Retry"],
};

const dialog = byId("job");
const wantedId = () => location.hash.match(/^#job\/(\d+)$/)?.[1];
const stateBadge = (state) => badge(...(states[state] ?? ["", state]));
const block = (text) => el("pre", { tabindex: 0 }, text);

function facts(job) {
  const { options } = job;
  const entries = {
    "Queue": job.queue,
    "Batch": job.batch,
    "Attempts": `${count(job.attempts)} of ${count(options.attempts)}`,
    "Held up": blockers[job.blocked_by]?.[2],
    "Due": moment(job.due_at),
    "Progress": field(job, "progress"),
    "Priority": options.priority,
    "Group": field(options, "group"),
    "Tenant": field(options, "tenant"),
    "Debounce key": field(options, "debounce"),
    "Expires": typeof options.expires === "number" ? `after ${duration(options.expires)}` : moment(options.expires),
    "Trace": options.traceparent,
    "Idempotency key": field(options, "idempotency_key"),
    "Timeout": options.job_timeout && duration(options.job_timeout),
    "Crashes": job.crashes,
    "Checkpoint": job.checkpoint_bytes && `${count(job.checkpoint_bytes)} bytes`,
  };
  return el("dl", { class: "facts" }, Object.entries(entries).filter(([, value]) => value)
    .map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

function contents(job, name, title) {
  const key = Object.keys(job).find((each) => each.startsWith(name));
  if (!job[key]) return [];
  const remarks = [key.includes("_start") && "only the start", key.endsWith("_base64") && "not all text"];
  return [
    el("h3", {}, title, el("small", {}, remarks.filter(Boolean).join(", "))),
    block(field(job, key.replace("_base64", ""))),
  ];
}

function step(mark, time, details = [], ...more) {
  return el("li", {},
    el("p", {}, mark, el("span", {}, details.filter(Boolean).join(" · ")), el("time", {}, moment(time))),
    more);
}

function runStep(run) {
  const took = (new Date(run.finished_at) - new Date(run.started_at)) / 1000;
  const [error, stderr, consumer] = ["error", "stderr", "consumer"].map((name) => field(run, name));
  return step(
    stateBadge(run.end), run.finished_at ?? run.started_at,
    [run.attempt > 0 && `attempt ${run.attempt}`, consumer && `on ${consumer}`, run.release && `release ${run.release}`,
      took >= 0 && duration(took)],
    error && el("samp", { class: "bad", tabindex: 0 }, error),
    stderr && el("details", {},
      el("summary", {}, run.stderr_cut ? "The end of stderr" : "stderr"), block(stderr)));
}

function show(job) {
  const action = actions[job.state];
  const button = byId("job-action");
  button.hidden = !action;
  if (action) {
    Object.assign(button.dataset, { job: job.id, action: action[0] });
    setText(button, action[1]);
  }
  const state = job.prefetched ? "prefetched" : job.state;
  patch(byId("job-state"), [stateBadge(state)]);

  const present = job.state !== "waiting" && runStep({ ...job, end: state, attempt: job.attempts });
  const body = [
    facts(job), ...contents(job, "payload", "Payload"), ...contents(job, "output", "Output"),
    el("h3", {}, "History"),
    el("ol", {}, step(badge("", "Submitted"), job.submitted_at), job.runs.map(runStep), present),
  ];
  // Compared with what was last put there, since the reader may have unfolded a part.
  if (lastShown !== JSON.stringify(job)) patch(byId("job-body"), body);
  lastShown = JSON.stringify(job);
}

let lastShown = "";
let openId;

export async function refreshJob() {
  const id = wantedId();
  const notice = byId("job-notice");
  if (id !== openId) {
    openId = id;
    lastShown = "";
    for (const part of ["job-state", "job-body"]) patch(byId(part), []);
    notice.hidden = byId("job-action").hidden = true;
  }
  if (!id) return dialog.close();
  setText(byId("job-title"), `Job #${id}`);
  if (!dialog.open) dialog.showModal();
  try {
    const job = await call("GET", `jobs/${id}?details=true&preview=true`);
    if (id !== openId) return;
    notice.hidden = true;
    show(job);
  } catch (error) {
    notice.hidden = false;
    setText(notice, error.message);
  }
}

export const closeJob = () => dialog.close();

addEventListener("hashchange", refreshJob);
byId("job-close").addEventListener("click", closeJob);
dialog.addEventListener("close", () => {
  if (!dialog.open) history.replaceState(null, "", location.pathname);
});
