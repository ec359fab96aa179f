// A recording's report: the stream's sheet, drawn from data in the page itself.

import { alarmHistory } from "./alarm-table.js";
import { show } from "./dom.js";
import { model } from "./format.js";
import { Sheet, verdict } from "./sheet.js";

const { title, status, settings, outputs, trend, history } = JSON.parse(document.getElementById("data").text);
const alarms = [...new Map(history.map((event) => [`${event.name}/${event.output}`, event])).values()];
const sheet = new Sheet({ onChoice: draw, byPeriod: true });

function draw() {
  const { quality, wanted, plots } = outputs[sheet.output] ?? {};
  sheet.draw({ settings, quality, wanted, plots: plots?.[sheet.input], trend, history, alarms });
}

if (status)
  show(
    document.getElementById("verdict"),
    verdict({ ...status, title, remark: settings && model(settings) }),
  );
document
  .getElementById("sheet")
  .append(sheet.element, ...alarmHistory(history, ["period", "record", "change", "message"]));
sheet.turnTo(alarms);
if (settings) draw();
