// The standing alarms of the whole fleet, and the latest changes.

import { alarmButtons } from "./actions.js";
import { alarmHistory, standingAlarms } from "./alarm-table.js";
import { get } from "./api.js";
import { explain } from "./dialog.js";
import { h, show } from "./dom.js";
import { PAGE_SIZE, pager } from "./widgets.js";

export function alarmsView(initial, setParameters) {
  const element = h("div");
  let offset;
  let history = [];

  return {
    title: "Alarms",
    element,

    async load(parameters) {
      offset = Number(parameters.get("offset"));
      const known = history;
      const newer = { kind: "alarm", after_seq: known.at(-1)?.seq, newest: true, limit: PAGE_SIZE };
      const past = await get("history", newer, 2).catch((error) => ({ events: [], error }));
      history = [...known, ...past.events].slice(-PAGE_SIZE);
      return {
        ...(await get("alarms", { offset, limit: PAGE_SIZE })),
        problem: past.error && explain(past.error),
      };
    },

    draw({ alarms, total, problem }) {
      const columns = ["alarm", "stream", "message", "changed", "state"];
      show(
        element,
        h("h2", "Standing alarms"),
        standingAlarms(
          alarms,
          columns,
          alarmButtons,
          !total && "No alarm is active, unacknowledged or shelved.",
        ),
        h(
          "div",
          pager(offset, total, (to) => setParameters({ offset: to })),
        ),
        h("p.notice", problem && `The history is not up to date. ${problem}`),
        alarmHistory(history, ["time", "record", "stream", "message", "state"]),
      );
    },
  };
}
