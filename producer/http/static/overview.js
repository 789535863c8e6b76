// The tiles and the tables.
import { badge, byId, el, fillTable, setText, svg } from "./dom.js";
import { blockers, count, duration, field, moment, plural, rough } from "./format.js";
import { byQueue, lately, overall } from "./history.js";
import { sparkline } from "./plots.js";
import { showReleases } from "./releases.js";

const maxRows = 50;
const maxBatches = 8;
const maxTenants = 10;
const goneShownMs = 15000;

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const note = (text) => el("small", {}, text);
const named = (name, below) => [el("strong", {}, name), below && note(below)];
const figure = (number, tone = "") => el("span", { class: number ? tone : "zero" }, count(number));

// A bar of `total`, filled with [amount, tone] parts and divided into `cells` if they are few.
function bar(parts, total, label, cells = 1) {
  let start = 0;
  const fills = parts.filter(([amount]) => amount > 0).map(([amount, tone]) => {
    const x = start;
    start += (100 * amount) / total;
    return svg("rect", { class: tone, x: `${x}%`, width: `${start - x}%`, height: "100%" });
  });
  const gaps = Array.from({ length: cells <= 16 ? cells - 1 : 0 }, (_, i) =>
    svg("rect", { class: "gap", x: `${(100 * (i + 1)) / cells}%`, width: 2, height: "100%" }));
  return svg("svg", { class: "bar", role: "img" }, svg("title", {}, label), fills, gaps);
}

function showTiles({ queues, consumers }) {
  const total = (name) => sum(queues, (queue) => queue[name]);
  const oldest = Math.max(0, ...queues.map((queue) => queue.oldest_waiting_seconds));
  const slots = sum(consumers, (consumer) => consumer.slots);
  const notes = {
    waiting: oldest > 0 ? `the oldest for ${duration(oldest)}` : `${count(total("delayed"))} delayed`,
    running: `${count(sum(consumers, (consumer) => consumer.running))} of ${plural(slots, "slot")} in use`
      + (total("prefetched") > 0 ? `, ${count(total("prefetched"))} prefetched` : ""),
    succeeded: `${rough(lately(overall, "succeeded"))} a second`,
    failed: total("recent_failures") > 0
      ? `${plural(total("recent_failures"), "failed attempt")} in the last minute`
      : `${count(total("cancelled"))} cancelled`,
  };
  for (const [name, text] of Object.entries(notes)) {
    setText(byId(name), count(total(name)));
    setText(byId(`${name}-note`), text);
  }
  byId("failed").classList.toggle("bad", total("failed") > 0);
}

function queueState(queue, points) {
  const blocker = queue.paused ? "paused" : queue.blocked_by;
  // Jobs in their backoff are not merely delayed.
  if ((!blocker || blocker === "delay") && 2 * queue.recent_failures > queue.recent_attempts) {
    return badge("bad", "Failing");
  }
  if (!blocker) {
    const active = queue.waiting + queue.running + lately(points, "succeeded") > 0;
    return active ? badge("good", "Working") : badge("", "Idle");
  }
  const [tone, name, meaning] = blockers[blocker] ?? ["warn", blocker, ""];
  const limit = { rate: `${queue.rate} a second`, concurrency: `${queue.concurrency} at a time` };
  return [badge(tone, name), note(limit[blocker] ?? meaning)];
}

// Shown for as long as attempts fail, or the job that failed last may be waiting for its next.
function lastError(queue) {
  const error = field(queue, "last_error");
  if (!error || queue.recent_failures + queue.delayed === 0) return [];
  const share = `${count(queue.recent_failures)} of ${plural(queue.recent_attempts, "attempt")}`;
  const when = queue.recent_failures > 0 ? `${share} failed in the last minute` : moment(queue.last_error_at);
  return el("div", { class: "cause" }, note(when),
    el("a", { href: `#job/${queue.last_error_job}` }, `#${queue.last_error_job}`),
    el("samp", { class: "bad", title: error }, error));
}

function showQueues({ queues }) {
  const filter = byId("filter");
  const wanted = filter.value.trim().toLowerCase();
  const matching = queues.filter((queue) => queue.name.toLowerCase().includes(wanted));
  const shown = matching.toSorted((a, b) => b.waiting - a.waiting).slice(0, maxRows)
    .sort((a, b) => a.name.localeCompare(b.name));
  filter.hidden = queues.length < 10 && !wanted;

  const rows = shown.map((queue) => {
    const points = byQueue.get(queue.name) ?? [];
    const oldest = queue.oldest_waiting_seconds;
    return {
      key: queue.name,
      cells: [
        named(queue.name), [queueState(queue, points), lastError(queue)].flat(),
        [
          figure(queue.waiting), queue.delayed > 0 && note(`${count(queue.delayed)} delayed`),
          queue.suspects > 0 && note(plural(queue.suspects, "crash suspect")),
        ],
        [figure(queue.running), queue.prefetched > 0 && note(`${count(queue.prefetched)} prefetched`)],
        figure(queue.succeeded), figure(queue.failed, "bad"),
        oldest === null ? el("span", { class: "zero" }, "–") : duration(oldest),
        rough(lately(points, "succeeded") + lately(points, "failed")), sparkline(points),
      ],
    };
  });
  const which = shown.length < matching.length ? "the deepest " : "";
  const summary = shown.length < queues.length ? `${which}${shown.length} of ${count(queues.length)}` : "";
  fillTable(byId("queues"), rows, summary);
}

function showTenants({ queues }) {
  const jobs = ({ tenant }) => tenant.ready + tenant.running;
  const shown = queues.flatMap((queue) => (queue.tenants ?? []).map((tenant) => ({ queue, tenant })))
    .sort((a, b) => b.tenant.paused - a.tenant.paused || jobs(b) - jobs(a)).slice(0, maxTenants);
  const rows = shown.map(({ queue, tenant }) => {
    const concurrency = tenant.concurrency ?? queue.tenant_concurrency;
    const rate = tenant.rate ?? queue.tenant_rate;
    const limits = [concurrency && `${concurrency} at a time`, rate && `${rate} a second`].filter(Boolean);
    const state = tenant.paused ? badge("warn", "Paused")
      : tenant.snoozed_until ? badge("warn", "Snoozed")
        : jobs({ tenant }) > 0 ? badge("good", "Working") : badge("", "Idle");
    return {
      key: `${queue.name} ${tenant.name ?? tenant.name_base64}`,
      cells: [
        named(field(tenant, "name") || "(none)", queue.name),
        [state, limits.length > 0 && note(limits.join(", "))], figure(tenant.ready), figure(tenant.running),
      ],
    };
  });
  byId("tenants").hidden = rows.length === 0;
  fillTable(byId("tenants"), rows, "");
}

// A consumer that has left stays listed for a while, so that a roll can be followed.
const seenConsumers = new Map();

function showConsumers({ consumers }) {
  const present = new Set(consumers.map((consumer) => consumer.session));
  for (const consumer of consumers) seenConsumers.set(consumer.session, { ...consumer, seen: Date.now() });
  for (const [session, { seen }] of seenConsumers) {
    if (Date.now() - seen > goneShownMs) seenConsumers.delete(session);
  }
  const rank = (consumer) => (present.has(consumer.session) ? Number(!consumer.draining) : 2);
  const shown = [...seenConsumers.values()].sort((a, b) => rank(a) - rank(b)).slice(0, maxRows)
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }) || a.session.localeCompare(b.session));

  const rows = shown.map((consumer) => {
    const { session, slots, running, draining } = consumer;
    const title = named(consumer.name, [consumer.release, consumer.queues.join(", ")].filter(Boolean).join(" · "));
    if (!present.has(session)) return { key: session, cells: [title, badge("", "Gone"), "", ""] };
    const label = `${running} of ${plural(slots, "slot")}`;
    const trouble = field(consumer, "trouble");
    const state = draining ? ["warn", "Draining"] : trouble ? ["bad", "Cannot start"]
      : consumer.quarantined.length > 0 ? ["bad", "Quarantined"] : ["good", "Active"];
    const probed = consumer.quarantined.length > 0 && note(`Only probes of ${consumer.quarantined.join(", ")}`);
    return {
      key: session,
      cells: [
        title,
        [badge(...state), probed,
          trouble && el("div", { class: "cause" }, el("samp", { class: "bad", title: trouble }, trouble))],
        bar([[running, draining ? "warn" : "info"]], slots, label, slots), `${running} / ${slots}`,
      ],
    };
  });
  const draining = consumers.filter((consumer) => consumer.draining).length;
  const summary = [
    consumers.length > 0 && `${count(consumers.length - draining)} active`,
    draining > 0 && `${count(draining)} draining`,
    consumers.length > maxRows && `${maxRows} shown`,
  ];
  fillTable(byId("consumers"), rows, summary.filter(Boolean).join(", "));
}

function batchState(batch) {
  const open = batch.waiting + batch.running;
  if (batch.stopped) return badge("bad", "Stopped");
  if (batch.running > 0) return badge("info", "Running");
  if (open > 0) return badge(...(blockers[batch.blocked_by] ?? ["", "Waiting"]));
  if (!batch.sealed) return badge("", "Open");
  if (batch.failed > 0) return badge("bad", `${count(batch.failed)} failed`);
  return batch.cancelled > 0 ? badge("", `${count(batch.cancelled)} cancelled`) : badge("good", "Done");
}

function showBatches({ batches = [] }) {
  // Unfinished ones first, and a stream of single jobs does not push a large batch out.
  const rank = ({ waiting, running, succeeded, failed, cancelled }) =>
    2 * (waiting + running === 0) + (waiting + running + succeeded + failed + cancelled <= 1);
  const rows = batches.toSorted((a, b) => rank(a) - rank(b)).slice(0, maxBatches).map((batch) => {
    const { waiting, running, succeeded, failed, cancelled } = batch;
    const done = succeeded + failed + cancelled;
    const total = done + waiting + running;
    const label = Object.entries({ succeeded, failed, cancelled, running, waiting })
      .map(([state, number]) => `${count(number)} ${state}`).join(", ");
    return {
      key: batch.name,
      cells: [
        named(batch.name, `${batch.queue} · ${moment(batch.created_at)}`), batchState(batch),
        bar([[succeeded, "good"], [failed, "bad"], [cancelled, "zero"], [running, "info"]], total, label),
        `${count(done)} / ${count(total)}${batch.sealed ? "" : "+"}`,
      ],
    };
  });
  fillTable(byId("batches"), rows, "");
}

function showFailures({ failures = [], queues }) {
  const rows = failures.map((job) => ({
    key: job.id,
    cells: [
      el("a", { href: `#job/${job.id}` }, `#${job.id}`), job.queue,
      el("samp", {}, field(job, "payload") ?? `${field(job, "payload_start")}…`),
      el("samp", { class: "bad" }, field(job, "error")), count(job.attempts), moment(job.finished_at),
      el("button", { "data-job": job.id, "data-action": "retry", "aria-label": `Retry job ${job.id}` }, "Retry"),
    ],
  }));
  const total = sum(queues, (queue) => queue.failed);
  const summary = total > rows.length ? `the ${rows.length} with the highest ids, of ${count(total)}` : "";
  fillTable(byId("failures"), rows, summary);
}

export function showOverview(status) {
  for (const show of [showTiles, showQueues, showTenants, showConsumers, showBatches, showReleases, showFailures]) {
    show(status);
  }
}
