const exact = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => exact.format(number);
export const rough = (number) => rounded.format(Math.round(number * 10) / 10);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))}ms`;
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  const hours = Math.floor(whole / 3600);
  if (hours < 24) return `${hours}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

// In local time, with the date unless it is today.
export function moment(time) {
  if (!time) return "";
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "medium", dateStyle: today ? undefined : "medium" });
}

// The browser's zone at that time, as in "GMT+1".
export const zoneAt = (time) => new Intl.DateTimeFormat([], { timeZoneName: "short" }).formatToParts(new Date(time))
  .find(({ type }) => type === "timeZoneName").value;

// How far the producer's clock is ahead of the browser's. A Date header has whole seconds, and was
// written between `sent` and now, so this moves only as far as it must to agree with that.
let aheadMs = 0;
export function noteClock(header, sent) {
  const date = Date.parse(header);
  if (date) aheadMs = Math.min(Math.max(aheadMs, date - Date.now()), date + 1000 - sent);
}

export const secondsSince = (time) => (Date.now() + aheadMs - new Date(time)) / 1000;

export function fromNow(time) {
  const seconds = Math.round(secondsSince(time));
  const span = Math.abs(seconds) < 10 ? `${Math.abs(seconds)}s` : duration(Math.abs(seconds));
  return seconds < 0 ? `in ${span}` : `${span} ago`;
}

// A rate in the shortest span of time that has a whole job, up to an hour.
export function ratePer(rate) {
  const [seconds, unit, words] = rate >= 1 ? [1, "s", "a second"] : rate >= 1 / 60 ? [60, "min", "a minute"] : [3600, "h", "an hour"];
  return { jobs: rate * seconds, unit, words };
}

export function limits(concurrency, rate) {
  const { jobs, words } = ratePer(rate);
  return [concurrency && `${count(concurrency)} at a time`, rate && `${count(jobs)} ${words}`].filter(Boolean).join(", ");
}

// A field comes as `name_base64` when it is not UTF-8.
export function bytesOf(object, name) {
  const encoded = object[`${name}_base64`];
  if (encoded === undefined) return new TextEncoder().encode(object[name]);
  return Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0));
}

// What can be read of such a field.
export function field(object, name) {
  return `${name}_base64` in object ? new TextDecoder().decode(bytesOf(object, name)) : object[name];
}

// The start of a payload or an output, if that is all there is.
export const fieldOrStart = (object, name) => field(object, name) ?? `${field(object, `${name}_start`) ?? ""}…`;

export const jobStates = ["waiting", "running", "succeeded", "failed", "cancelled"];
export const isFinal = (state) => state !== "waiting" && state !== "running";
export const stateOf = (job) => (job.prefetched ? "prefetched" : job.state);

// For the state of a job, the end of a run or the status of a step: its tone and its name.
export const states = {
  waiting: ["", "Waiting"],
  running: ["info", "Running"],
  prefetched: ["info", "Prefetched"],
  succeeded: ["good", "Succeeded"],
  failed: ["bad", "Failed"],
  cancelled: ["", "Cancelled"],
  handed_back: ["warn", "Handed back"],
  interrupted: ["warn", "Interrupted"],
  snoozed: ["", "Snoozed"],
  suspended: ["", "Suspended"],
  lost: ["odd", "Consumer lost"],
  done: ["good", "Done"],
  timed_out: ["warn", "Timed out"],
  undone: ["odd", "Undone"],
};

// For each `blocked_by`: its tone, its name and what it means.
export const blockers = {
  paused: ["warn", "Paused", "Until the queue is resumed"],
  no_consumer: ["bad", "No consumer", "Nothing takes this queue’s jobs"],
  rate: ["info", "Rate limit", "Held to the queue’s rate"],
  concurrency: ["info", "Concurrency limit", "As many are running as the queue allows"],
  group: ["info", "Grouped", "Behind earlier jobs of the same group"],
  tenant: ["info", "Tenant held", "By its tenant’s limit, pause or snooze"],
  breaker: ["bad", "Breaker open", "Nearly every job failed, so only probes run"],
  dependency: ["", "Awaiting", "Waiting for other jobs to end"],
  signal: ["", "Awaiting a signal", "Waiting for a signal"],
  delay: ["", "Delayed", "Waiting for a delay, a backoff, a sleep or a job's snooze"],
  snooze: ["", "Snoozed", "A handler has snoozed the whole queue"],
};
