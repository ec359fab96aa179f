// One stream, live. Its state is polled; the plots and the history are fetched only when there is news.

import { alarmButtons, exportButton, rebaselineButton } from "./actions.js";
import { alarmHistory, standingAlarms } from "./alarm-table.js";
import { get } from "./api.js";
import { explain } from "./dialog.js";
import { h, show } from "./dom.js";
import { clock, count, duration, model, NONE, words } from "./format.js";
import { Sheet, verdict } from "./sheet.js";
import { facts, name } from "./widgets.js";

const HISTORY = 50;
const REDRAW_SECONDS = 3;

const counterFacts = (counters) =>
  facts(Object.entries(counters).map(([key, value]) => [words(key), count(value)]));

const settingFacts = (settings) =>
  facts(
    Object.entries(settings).map(([key, value]) => [
      key,
      key === "reference" && value ? "given" : String(value ?? NONE),
    ]),
  );

const remarks = ({ shelves, rejection }) => [
  shelves
    .filter((shelf) => shelf.until)
    .map(({ name, output, until }) => {
      const which = `${name ? words(name) : "All"} alarms${output ? ` of output ${output}` : ""}`;
      return [h("br"), `${which} are shelved until ${clock(until)}.`];
    }),
  rejection && [h("br"), `The last message to be rejected: ${rejection}`],
];

const folded = (title, content) => h("details.card", h("summary", h("strong", title)), content);

export function streamView(parameters) {
  const stream = parameters.get("stream") ?? "";
  const [head, past, counters, configured] = Array.from({ length: 4 }, () => h("div"));
  const standing = h("div.standing");
  const records = h("div.facts", folded("Counters", counters), folded("Settings", configured));
  const sheet = new Sheet({ onChoice: update });
  let state, busy, fetched, problem, gone;
  let details = { trend: [], history: [], plots: null };

  const quality = () => state.qualities.find((each) => each.output === sheet.output);
  const urgentNews = () =>
    JSON.stringify([sheet.output, sheet.input, state.health, !quality(), state.alarms.map((a) => a.seq)]);

  async function fetchDetails() {
    const { output, input } = sheet;
    const { trend, history } = details;
    const [newer, { events }, plots] = await Promise.all([
      get("trend", { stream, after_seq: trend.at(-1)?.seq }, 30),
      get(
        "history",
        { stream, kind: "alarm", after_seq: history.at(-1)?.seq, newest: true, limit: HISTORY },
        30,
      ),
      quality() &&
        get("plots", { stream, output, input }, 30).catch((e) =>
          e.status === 404 ? null : Promise.reject(e),
        ),
    ]);
    details = {
      trend: [...trend, ...newer.points].slice(-newer.limit),
      history: [...history, ...events].slice(-HISTORY),
      plots: plots && { ...plots, output, input },
    };
  }

  async function update() {
    draw();
    const news = urgentNews();
    const behind = problem || quality()?.seq > (details.plots?.seq ?? -1);
    const due = news !== fetched?.news || (behind && performance.now() > fetched.at + 1000 * REDRAW_SECONDS);
    if (busy || !due || document.hidden) return;
    busy = true;
    fetched = { news, at: performance.now() };
    problem = await fetchDetails().catch((error) => `The plots are not up to date. ${explain(error)}`);
    busy = false;
    if (!gone) update();
  }

  function draw() {
    const { health, reason, settings, alarms, daemon } = state;
    const current = quality();
    const buttons = h("div.row", current && exportButton(stream, sheet.output), rebaselineButton(stream));
    const updated = current && ` · certified ${duration(daemon.time - current.time)} ago`;
    const { periods, dropped_periods: dropped } = state.status.counters;
    const remark = [
      model(settings),
      ` · now in period ${count(periods + dropped)}`,
      updated,
      remarks(state.status),
    ];
    show(head, verdict({ title: name(stream), health, reason, remark, buttons, alarms }));
    show(standing, standingAlarms(alarms, ["alarm", "message", "changed", "state"], alarmButtons));
    const outdated = current && (["stale", "uncertified"].includes(health) || current.expires < daemon.time);
    const chosen = details.plots?.output === sheet.output && details.plots.input === sheet.input;
    sheet.draw({
      ...details,
      plots: chosen ? details.plots : null,
      settings,
      quality: current,
      wanted: state.wanted_precisions[sheet.output],
      alarms,
      outdated,
      notice: outdated
        ? `The last certificate, from ${clock(current.time)}, is shown. It no longer holds.`
        : problem,
    });
    show(past, alarmHistory(details.history, ["time", "period", "record", "message", "state"]));
    show(counters, counterFacts(state.status.counters));
    show(configured, settingFacts(settings));
  }

  return {
    title: stream,
    element: h("div", head, standing, sheet.element, past, records),
    load: () => get("stream", { stream }),
    draw(answer) {
      if (!state) sheet.turnTo(answer.alarms);
      state = answer;
      update();
    },
    destroy() {
      gone = true;
      sheet.destroy();
    },
  };
}
