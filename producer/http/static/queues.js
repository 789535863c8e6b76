import { link, linkTo, to } from "./address.js";
import { consumerSummary, consumerTable } from "./consumers.js";
import { deleteAction } from "./deleting.js";
import { el } from "./dom.js";
import { causesCard } from "./failures.js";
import { read } from "./feeds.js";
import { blockers, byName, count, duration, fromNow, limits, moment, plural, rough } from "./format.js";
import { byQueue, lately } from "./history.js";
import { jobsCard } from "./jobs.js";
import { limitsAction, pauseAction } from "./limits.js";
import {
  badge, buttons, card, empty, facts, figure, heading, listing, note, nothing, pageSize, sample, seeAll, table,
} from "./parts.js";
import { plotCards, sparkline } from "./plots.js";
import { releasesCard } from "./releases.js";
import { tenantsCard } from "./tenants.js";
import { queueTiles } from "./tiles.js";

const pointsOf = (queue) => byQueue.get(queue.name) ?? [];
const isFailing = (queue) => 2 * queue.recent_failures > queue.recent_attempts;
const inOrder = (queues) => queues.toSorted((a, b) => byName(a.name, b.name));

function queueState(queue) {
  const blocker = queue.paused ? "paused" : queue.breaker === "open" ? "breaker" : queue.blocked_by;
  if (queue.snoozed_until && !queue.paused) return [badge("warn", "Snoozed"), note(`Until ${moment(queue.snoozed_until)}`)];
  // Jobs in their backoff are not merely delayed.
  if ((!blocker || blocker === "delay") && isFailing(queue)) return badge("bad", "Failing");
  if (!blocker) {
    const active = queue.waiting + queue.running + lately(pointsOf(queue), "succeeded") > 0;
    return active ? badge("good", "Working") : badge("", "Idle");
  }
  const [tone, name, meaning] = blockers[blocker] ?? ["warn", blocker, ""];
  const limit = { rate: limits(null, queue.rate), concurrency: limits(queue.concurrency, null) };
  return [badge(tone, name), note(limit[blocker] ?? meaning)];
}

// Shown for as long as attempts fail, or the job that failed last may be waiting for its next.
function lastError(queue) {
  if (!queue.last_error || queue.recent_failures + queue.delayed === 0) return null;
  const share = `${count(queue.recent_failures)} of ${plural(queue.recent_attempts, "attempt")}`;
  const when = queue.recent_failures > 0 ? `${share} failed in the last minute` : moment(queue.last_error_at);
  return el("div", { class: "cause" }, note(when), linkTo("job", queue.last_error_job), sample(queue.last_error, "bad"));
}

export function mostPressing(queues, most) {
  const trouble = (queue) => isFailing(queue) || queue.paused || blockers[queue.blocked_by]?.[0] === "bad";
  const ranked = queues.toSorted((a, b) => trouble(b) - trouble(a) || b.waiting - a.waiting || b.running - a.running);
  return inOrder(ranked.slice(0, most));
}

export function queueTable(queues) {
  const columns = [
    ["Queue", "wide"], ["State", "wide state"], ["Waiting", "number"], ["Running", "number"], ["Succeeded", "number"],
    ["Failed", "number"], ["Oldest wait", "number"], ["Jobs/s", "number"], ["Last minute", "trend"],
  ];
  return table(columns, queues.map((queue) => {
    const points = pointsOf(queue);
    const jobs = (state, tone) => figure(queue[state], to("jobs", "", { queue: queue.name, state }), tone);
    return [
      queue.name, linkTo("queue", queue.name), [queueState(queue), lastError(queue)],
      [
        jobs("waiting"), queue.delayed > 0 && note(`${count(queue.delayed)} delayed`),
        queue.suspects > 0 && note(plural(queue.suspects, "crash suspect")),
      ],
      [jobs("running"), queue.prefetched > 0 && note(`${count(queue.prefetched)} prefetched`)],
      jobs("succeeded"), jobs("failed", "bad"),
      queue.oldest_waiting_seconds === null ? nothing() : duration(queue.oldest_waiting_seconds),
      rough(lately(points, "succeeded") + lately(points, "failed")), sparkline(points),
    ];
  }), "No queue yet. One appears with its first job: ", el("code", {}, "drainq submit demo hello"));
}

export function queuesPage({ query, status }) {
  return [
    heading("", "Queues"),
    listing({ id: "queues", items: inOrder(status.queues), textOf: (queue) => queue.name, query }, queueTable),
  ];
}

const limitActions = (queue) => [
  limitsAction({ queue: queue.name, whom: queue.name, text: "They hold across all consumers. An empty field is no limit." }, queue),
  limitsAction({
    queue: queue.name, scope: { each_tenant: true }, whom: `each tenant of ${queue.name}`, button: "Each tenant…",
    text: "They hold for every tenant that has none of its own. An empty field is no limit.",
  }, { concurrency: queue.tenant_concurrency, rate: queue.tenant_rate }),
];

export function queuePage({ name, query, status }) {
  const queue = status.queues.find((each) => each.name === name);
  if (!queue) return [heading("Queue", name), card({}, empty("There is no such queue. ", link(to("queues"), "All queues")))];
  const consumers = status.consumers.filter((consumer) => consumer.queues.includes(name));
  // With many queues, the status of them all may have no room for this one's tenants.
  const withTenants = read("status", { queue: name }).value?.queues ?? [queue];
  return [
    heading("Queue", name, queueState(queue),
      buttons(pauseAction(queue, name), limitActions(queue), deleteAction("queue", name))),
    queueTiles([queue], consumers, pointsOf(queue), { queue: name }),
    plotCards(pointsOf(queue)),
    card({ id: "facts" }, facts({
      "Limits": limits(queue.concurrency, queue.rate) || "None",
      "For each tenant": limits(queue.tenant_concurrency, queue.tenant_rate) || "None",
      "Breaker": { off: "Off", closed: "On, and closed", open: "Open" }[queue.breaker],
      "Slots wanted": count(queue.slots_wanted),
      "Schedules": link(to("schedules", "", { queue: name }), "Those of this queue"),
      "Crash suspects": queue.suspects,
      "Last error": queue.last_error_job
        && [linkTo("job", queue.last_error_job), ` ${fromNow(queue.last_error_at)} `, sample(queue.last_error, "bad")],
    })),
    queue.failed > 0 && causesCard({ queue: name }, 5),
    card({ id: "consumers", title: "Consumers", summary: consumerSummary(consumers), tools: seeAll("consumers", { filter: name }) },
      consumerTable(consumers.slice(0, pageSize), { queue: name })),
    releasesCard(status.releases.filter((release) => release.queue === name), { all: true }),
    tenantsCard(withTenants, pageSize),
    jobsCard({ queue: name }, query, { counts: queue }),
  ];
}
