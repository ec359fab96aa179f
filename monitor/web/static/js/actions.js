// The operator's actions, as buttons.

import { alarmTitle } from "./alarm-table.js";
import { get, post } from "./api.js";
import { ask, askToken, explain } from "./dialog.js";
import { h } from "./dom.js";
import { name } from "./widgets.js";

const SHELVES = { "15 minutes": 900, "1 hour": 3600, "8 hours": 28800, "1 day": 86400, "7 days": 604800 };

/** Post an action, with the token first if the daemon wants it. */
async function send(verb, body) {
  try {
    await post(verb, body);
  } catch (error) {
    if (![401, 403].includes(error.status) || !(await askToken(["operator"]))) throw error;
    await post(verb, body);
  }
  dispatchEvent(new Event("acted"));
}

/** Do `work` at once; a failure is shown with the offer to try again. */
async function attempt(title, work) {
  try {
    await work();
  } catch (error) {
    if (error.status !== 401)
      await ask({ title, problem: explain(error), confirm: "Try again", submit: work });
  }
}

const shelve = (target, alarm) =>
  ask({
    title: "Shelve this alarm?",
    content: [
      h("p", `${alarmTitle(alarm)} on `, name(alarm.stream)),
      h("p.muted", "It asks for no attention until the time is up. The stream's health still shows it."),
      h(
        "label",
        "For",
        h(
          "select",
          { name: "shelf" },
          Object.keys(SHELVES).map((label) => h("option", label)),
        ),
      ),
    ],
    confirm: "Shelve",
    submit: (form) => send("shelve", { ...target, seconds: SHELVES[form.get("shelf")] }),
  });

const rebaseline = (stream) =>
  ask({
    title: "Accept the plant as it is now?",
    content: [
      h("p", name(stream)),
      h(
        "p.muted",
        "The baseline is forgotten and learned again. Its alarms return to normal. This cannot be undone.",
      ),
    ],
    confirm: "Rebaseline",
    submit: () => send("rebaseline", { stream }),
  });

async function download(stream, output) {
  const model = JSON.stringify(await get("model", { stream, output }, 60));
  const href = URL.createObjectURL(new Blob([model], { type: "application/json" }));
  h("a", { href, download: `${stream}-${output}.json` }).click();
  URL.revokeObjectURL(href);
}

// The target is an attribute, so that a button is replaced, never reused, when its row changes hands.
const button = (label, target, onclick) =>
  h("button", { type: "button", "data-action": JSON.stringify([label, target]), onclick }, label);

export function alarmButtons(alarm) {
  const target = { stream: alarm.stream, alarm: alarm.name, output: alarm.output };
  const direct = (label, verb, more) =>
    button(label, target, () => attempt(label, () => send(verb, { ...target, ...more })));
  return [
    !alarm.acknowledged && direct("Acknowledge", "ack"),
    alarm.shelved_until == null
      ? button("Shelve…", target, () => shelve(target, alarm))
      : direct("Unshelve", "shelve", { seconds: 0 }),
  ];
}

export const rebaselineButton = (stream) => button("Rebaseline…", stream, () => rebaseline(stream));

export const exportButton = (stream, output) =>
  button("Export model", [stream, output], () => attempt("Export model", () => download(stream, output)));
