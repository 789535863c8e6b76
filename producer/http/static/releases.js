import { action, ask } from "./actions.js";
import { link, linkTo, to } from "./address.js";
import { call } from "./api.js";
import { count } from "./format.js";
import { badge, buttons, card, note, nothing, pageSize, table } from "./parts.js";

const verdicts = { rejected: ["bad", "Rejected"], trial: ["info", "On trial"], proven: ["good", "Proven"] };

const share = (failed, succeeded) => (failed + succeeded > 0 ? `${count(failed)} of ${count(failed + succeeded)}` : nothing());

function overrule(text, route, effect, { name, queue }) {
  const what = `${text} ${name ?? "the release with no label"} on ${queue}`;
  return action(`${text}…`, what, () => ask({ title: `${what}?`, text: effect, yes: text }, async () => {
    await call("POST", `releases/${route}`, { name: name ?? "", queue });
    return `The release is ${route}ed on ${queue}.`;
  }));
}

// Unless `all` is set, only those that have consumers or were rejected.
export function releasesCard(releases, { all = false } = {}) {
  const rank = (release) => 3 * (release.consumers === 0) + Object.keys(verdicts).indexOf(release.verdict);
  const current = releases.filter((release) => all || release.consumers > 0 || release.verdict === "rejected");
  const rows = current.toSorted((a, b) => rank(a) - rank(b)).slice(0, pageSize).map((release) => [
    `${release.queue} ${release.name ?? ""}`,
    release.name ? link(to("jobs", "", { queue: release.queue, release: release.name }), release.name) : "(no label)",
    linkTo("queue", release.queue), [badge(...verdicts[release.verdict]), release.overruled && note("By an operator")],
    count(release.consumers), share(release.failed, release.succeeded), share(release.control_failed, release.control_succeeded),
    buttons(
      release.verdict !== "proven" && overrule("Accept", "accept", "Its consumers get their full share of the jobs.", release),
      release.verdict !== "rejected"
        && overrule("Reject", "reject", "Its consumers get no jobs while another release serves the queue.", release)),
  ]);
  const columns = [
    "Release", "Queue", "Verdict", ["Consumers", "number"], ["First attempts failed", "number"],
    ["By proven releases", "number"], ["Overrule", "actions"],
  ];
  const summary = rows.length < current.length && `${rows.length} of ${count(current.length)}`;
  return rows.length > 0 && card({ id: "releases", title: "Releases", summary }, table(columns, rows));
}
