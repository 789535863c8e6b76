// The first page: a little of everything, and what is in trouble first.
import { batchTable, mostTelling } from "./batches.js";
import { consumerSummary, consumerTable, mostNotable } from "./consumers.js";
import { el } from "./dom.js";
import { causesCard } from "./failures.js";
import { count, sum } from "./format.js";
import { overall } from "./history.js";
import { card, seeAll } from "./parts.js";
import { plotCards } from "./plots.js";
import { mostPressing, queueTable } from "./queues.js";
import { releasesCard } from "./releases.js";
import { overdueCard } from "./schedules.js";
import { tenantsCard } from "./tenants.js";
import { queueTiles } from "./tiles.js";

export function overviewPage({ status }) {
  const queues = mostPressing(status.queues, 20);
  const summary = queues.length < status.queues.length && `the ${queues.length} most pressing of ${count(status.queues.length)}`;
  return [
    el("h2", { class: "unseen", tabindex: -1 }, "Overview"),
    queueTiles(status.queues, status.consumers, overall),
    plotCards(overall),
    card({ id: "queues", title: "Queues", summary, tools: seeAll("queues") }, queueTable(queues)),
    sum(status.queues, (queue) => queue.failed) > 0 && causesCard({}, 5),
    overdueCard(status),
    card({ id: "consumers", title: "Consumers", summary: consumerSummary(status.consumers), tools: seeAll("consumers"), width: "half" },
      consumerTable(mostNotable(10), { brief: true })),
    card({ id: "batches", title: "Batches", tools: seeAll("batches"), width: "half" },
      batchTable(mostTelling(status.batches ?? []).slice(0, 8))),
    releasesCard(status.releases),
    tenantsCard(status.queues, 10),
  ];
}
