// Buttons that change something: the question before, and the word after.
import { byId, el, setText } from "./dom.js";
import { redraw } from "./feeds.js";

let toastEnd;
let readOnly = false;

export function setReadOnly(value) {
  readOnly = value;
}

// A refusal stays longer, since it has more to say.
function toast(text, seconds) {
  setText(byId("toast"), text);
  clearTimeout(toastEnd);
  toastEnd = setTimeout(() => setText(byId("toast"), ""), 1000 * seconds);
}

// Asks in a dialog, and on a yes gives what `then` makes of its fields. If that throws, the dialog
// stays and says why. The focus starts on the first field or on "no", so a stray Enter destroys nothing.
export function ask({ title, text, fields = [], yes, destroys = false }, then) {
  const dialog = byId("question");
  const problem = el("p", { class: "bad", role: "alert" });
  const agree = el("button", { class: destroys ? "primary danger" : "primary" }, yes);
  return new Promise((resolve) => {
    let outcome;
    const onsubmit = (event) => {
      event.preventDefault();
      if (agree.ariaDisabled) return;
      agree.ariaDisabled = true;
      outcome = then(Object.fromEntries(new FormData(event.target))).then((word) => {
        if (agree.isConnected) dialog.close();
        return word;
      }, (error) => {
        agree.ariaDisabled = null;
        // The dialog may have been closed while the producer worked.
        if (!dialog.open || !agree.isConnected) return explain(error);
        setText(problem, explain(error));
      });
    };
    dialog.replaceChildren(el("form", { onsubmit },
      el("h2", { id: "question-title" }, title), text && el("p", {}, text), fields, problem,
      el("div", { class: "buttons" }, el("button", { type: "button", onclick: () => dialog.close() }, "Not now"), agree)));
    dialog.addEventListener("close", () => resolve(outcome), { once: true });
    dialog.showModal();
  });
}

const explain = (error) => (error.status === 403 ? `Not allowed: ${error.message}` : `Failed: ${error.message}`);

const mayOnlyRead = "This token may only read. To act, sign out and use a client’s token.";
const busy = new Set();

// `work` gives a sentence on what it did, or nothing if the user thought better of it. `label`, which
// is what a screen reader says, tells this action from all others.
export function action(text, label, work, tone = "") {
  const onclick = async () => {
    if (readOnly) return toast(mayOnlyRead, 6);
    if (busy.has(label)) return;
    busy.add(label);
    redraw();
    await work().then((word) => word && toast(word, 6), (error) => toast(explain(error), 12));
    busy.delete(label);
    dispatchEvent(new Event("changed"));
  };
  return el("button", {
    type: "button", class: tone, onclick, title: readOnly && mayOnlyRead,
    "aria-label": label, "aria-disabled": readOnly || busy.has(label),
  }, text);
}
