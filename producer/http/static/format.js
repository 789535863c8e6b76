const exact = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => exact.format(number);
export const rough = (number) => rounded.format(Math.round(number * 10) / 10);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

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

// A field that comes as `name_base64` when it is not UTF-8. What can be read of it is shown.
export function field(object, name) {
  const encoded = object[`${name}_base64`];
  if (encoded === undefined) return object[name];
  return new TextDecoder().decode(Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0)));
}

// For each `blocked_by`: its tone, its name and what it means.
export const blockers = {
  paused: ["warn", "Paused", "Until “drainq resume”"],
  no_consumer: ["bad", "No consumer", "Nothing takes this queue’s jobs"],
  rate: ["info", "Rate limit", "Held to the queue’s rate"],
  concurrency: ["info", "Concurrency limit", "As many are running as the queue allows"],
  group: ["info", "Grouped", "Behind earlier jobs of the same group"],
  tenant: ["info", "Tenant held", "By its tenant’s limit, pause or snooze"],
  breaker: ["bad", "Breaker open", "Nearly every job failed, so only probes run"],
  delay: ["", "Delayed", "Waiting for a delay or a backoff"],
};
