// The releases that have consumers, and those that were rejected.
import { badge, byId, el, fillTable } from "./dom.js";
import { count } from "./format.js";

const maxRows = 50;
const verdicts = { rejected: ["bad", "Rejected"], trial: ["info", "On trial"], proven: ["good", "Proven"] };

const share = (failed, succeeded) => (failed + succeeded > 0 ? `${count(failed)} of ${count(failed + succeeded)}` : "–");

function button(action, text, { name, queue }) {
  const label = `${text} ${name ?? "the release with no label"} on ${queue}`;
  return el("button", { "data-overrule": action, "data-release": name ?? "", "data-queue": queue, "aria-label": label }, text);
}

export function showReleases({ releases }) {
  const rank = (release) => 3 * (release.consumers === 0) + Object.keys(verdicts).indexOf(release.verdict);
  const current = releases.filter((release) => release.consumers > 0 || release.verdict === "rejected");
  const rows = current.toSorted((a, b) => rank(a) - rank(b)).slice(0, maxRows).map((release) => ({
    key: `${release.queue} ${release.name ?? ""}`,
    cells: [
      el("strong", {}, release.name ?? "(no label)"), release.queue,
      [badge(...verdicts[release.verdict]), release.overruled && el("small", {}, "By an operator")],
      count(release.consumers), share(release.failed, release.succeeded),
      share(release.control_failed, release.control_succeeded),
      [
        release.verdict !== "proven" && button("accept", "Accept", release), " ",
        release.verdict !== "rejected" && button("reject", "Reject", release),
      ],
    ],
  }));
  byId("releases").hidden = rows.length === 0;
  fillTable(byId("releases"), rows, rows.length < current.length ? `${rows.length} of ${count(current.length)}` : "");
}
