import { action, ask } from "./actions.js";
import { link, linkTo, to } from "./address.js";
import { call } from "./api.js";
import { el } from "./dom.js";
import { byName, count, duration, plural } from "./format.js";
import { jobsCard } from "./jobs.js";
import { badge, bar, buttons, card, empty, facts, heading, joined, listing, named, note, nothing, sample, table } from "./parts.js";
import { releasesCard } from "./releases.js";

const goneShownMs = 15000;
const queuesNamed = 3;

// By session. A consumer that has left stays listed for a while, so that a roll can be followed.
const known = new Map();

export function recordConsumers(consumers) {
  for (const [session, consumer] of known) {
    consumer.gone = true;
    if (Date.now() - consumer.seen > goneShownMs) known.delete(session);
  }
  for (const consumer of consumers) known.set(consumer.session, { ...consumer, seen: Date.now() });
}

const inOrder = (consumers) => [...consumers].sort((a, b) => byName(a.name, b.name) || byName(a.session, b.session));

function condition(consumer) {
  if (consumer.gone) return ["", "Gone"];
  if (consumer.drained && consumer.running === 0) return ["warn", "Drained"];
  if (consumer.draining) return ["warn", "Draining"];
  if (consumer.trouble) return ["bad", "Cannot start"];
  return consumer.quarantined.length > 0 ? ["bad", "Quarantined"] : ["good", "Active"];
}

export function mostNotable(most) {
  const rank = (consumer) => ["bad", "warn", "good", ""].indexOf(condition(consumer)[0]);
  return inOrder([...known.values()].sort((a, b) => rank(a) - rank(b)).slice(0, most));
}

export function consumerSummary(consumers) {
  const draining = consumers.filter((consumer) => consumer.draining).length;
  return joined([consumers.length > 0 && `${count(consumers.length - draining)} active`, draining > 0 && `${count(draining)} draining`], ", ");
}

function queueLinks(queues, most = queuesNamed) {
  const rest = queues.length - most;
  return [joined(queues.slice(0, most).map((queue) => linkTo("queue", queue)), ", "), rest > 0 && ` and ${count(rest)} more`];
}

function consumerState(consumer) {
  return [
    badge(...condition(consumer)),
    !consumer.gone && [
      consumer.quarantined.length > 0 && note("Only probes of ", queueLinks(consumer.quarantined)),
      consumer.trouble && el("div", { class: "cause" }, sample(consumer.trouble, "bad")),
    ],
  ];
}

function slotBar({ running, slots, draining }) {
  return bar([[running, draining ? "warn" : "info"]], slots, `${running} of ${plural(slots, "slot")}`, slots);
}

function failureShare({ recent_attempts: attempts, recent_failures: failures }) {
  return attempts > 0 ? el("span", { class: failures > 0 && "bad" }, `${count(failures)} of ${count(attempts)}`) : nothing();
}

// `whom` is {consumer} or {release}, and `title` says so in words.
function drainAction(whom, title, drained, suffix = "") {
  if (drained) {
    return action(`Undo drain${suffix}`, `Undo the drain of ${title}`, async () => {
      await call("POST", "drain", { ...whom, undo: true });
      return `The drain of ${title} is undone.`;
    });
  }
  return action(`Drain${suffix}…`, `Drain ${title}`, () => ask({
    title: `Drain ${title}?`, yes: "Drain",
    text: "Running jobs finish, and no more are taken until the drain is undone or the consumer restarts.",
  }, async () => {
    const { consumers } = await call("POST", "drain", whom);
    return `Draining ${plural(consumers.length, "consumer")}.`;
  }));
}

export function consumerTable(consumers, { brief = false, queue = "demo" } = {}) {
  const columns = [["Consumer", "wide"], "State", "Slots in use", ["Jobs", "number"]];
  const more = [["Failed lately", "number"], "Address", "Version", ["Up for", "number"], ["Actions", "actions"]];
  return table(brief ? columns : [...columns, ...more], consumers.map((consumer) => [
    consumer.session,
    named(linkTo("consumer", consumer.name), joined([consumer.release, queueLinks(consumer.queues)], " · ")),
    consumerState(consumer),
    ...consumer.gone ? [] : [
      slotBar(consumer), `${consumer.running} / ${consumer.slots}`, failureShare(consumer), consumer.address,
      consumer.version ?? nothing(), consumer.uptime_seconds ? duration(consumer.uptime_seconds) : nothing(),
      buttons(drainAction({ consumer: consumer.name }, consumer.name, consumer.drained)),
    ],
  ]), "No consumer is connected. Try ", el("code", {}, `drainq-consumer ${queue} -- cat`));
}

export function consumersPage({ query, status }) {
  const textOf = ({ name, release, address, queues }) => [name, release, address, ...queues].join("\n");
  return [
    heading("", "Consumers", note(consumerSummary(status.consumers))),
    releasesCard(status.releases),
    listing({ id: "consumers", items: inOrder(known.values()), textOf, query }, consumerTable),
  ];
}

// Several consumers may have one name, and a drain is for them all.
export function consumerPage({ name, query, status }) {
  const alike = status.consumers.filter((consumer) => consumer.name === name);
  const release = alike[0]?.release;
  const allDrained = (consumers) => consumers.every((consumer) => consumer.drained);
  return [
    heading("Consumer", name, alike.length > 0 && buttons(
      drainAction({ consumer: name }, name, allDrained(alike)),
      release && drainAction({ release }, `every consumer of release ${release}`,
        allDrained(status.consumers.filter((consumer) => consumer.release === release)), ": whole release"))),
    alike.length === 0 && card({ id: "facts" }, empty("No consumer of this name is connected now.")),
    alike.map((consumer) => card({ id: `session-${consumer.session}` }, facts({
      "State": consumerState(consumer),
      "Slots in use": `${consumer.running} of ${consumer.slots}`,
      "Failed in the last minute": failureShare(consumer),
      "Release": consumer.release && link(to("consumers", "", { filter: consumer.release }), consumer.release),
      "Address": consumer.address,
      "Version": consumer.version,
      "Up for": consumer.uptime_seconds && duration(consumer.uptime_seconds),
      "Queues": queueLinks(consumer.queues, 50),
    }))),
    jobsCard({ consumer: name }, query, { usualState: alike.length > 0 ? "running" : "all" }),
  ];
}
