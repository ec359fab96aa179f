// The standing alarms of the whole fleet, and the latest changes.

import { alarmButtons } from "./actions.js";
import { alarmHistory, standingAlarms } from "./alarm-table.js";
import { get } from "./api.js";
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
      const [standing, { events }] = await Promise.all([
        get("alarms", { offset, limit: PAGE_SIZE }),
        get("history", { kind: "alarm", after_seq: known.at(-1)?.seq, newest: true, limit: PAGE_SIZE }),
      ]);
      history = [...known, ...events].slice(-PAGE_SIZE);
      return standing;
    },

    draw({ alarms, total }) {
      const columns = ["alarm", "stream", "message", "time", "state"];
      show(
        element,
        h("h2", "Standing alarms"),
        standingAlarms(alarms, columns, alarmButtons, !total && "No alarm is active, unacknowledged or shelved."),
        h("div", pager(offset, total, (to) => setParameters({ offset: to }))),
        alarmHistory(history, ["time", "record", "stream", "message", "state"]),
      );
    },
  };
}
