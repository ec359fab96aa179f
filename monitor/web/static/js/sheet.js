// The figures and charts of one stream. The dashboard and the report both draw it.

import { isActive } from "./alarm-table.js";
import { Chart } from "./chart.js";
import { h, show } from "./dom.js";
import { headline, sentence, words } from "./format.js";
import * as model from "./model-plots.js";
import { checks, tiles } from "./tiles.js";
import * as trend from "./trend-plots.js";
import { badge } from "./widgets.js";

const SECTIONS = [
  [
    "Has the plant changed?",
    "pairs",
    [trend.drift, model.change, model.gain, model.phase, model.step, model.coefficients],
  ],
  [
    "Does the model describe it?",
    "",
    [model.period, model.residual, model.probe, trend.fit, trend.noise, checks],
  ],
  ["How precise is the model?", "four", [trend.precisionByPeriods, trend.precision, model.flips, trend.risk]],
];

/** The advice in `reason` is left out where one of the `alarms` shown beside it gives it. */
export function verdict({ title, health, reason, remark, buttons, alarms = [] }) {
  const [finding, advice] = headline(reason);
  return h(
    `section.card.verdict.${health}`,
    h(
      "div",
      h("div.row", h("h1.name", title), badge(health)),
      h("p.sentence", finding),
      advice && !alarms.some((alarm) => sentence(alarm.message).includes(advice)) && h("p", advice),
      h("p.muted.small", remark),
    ),
    buttons,
  );
}

export class Sheet {
  output = 0;
  input = 0;
  #options;
  #drawn;
  #channels = h("div.row.channels");
  #notice = h("p.notice");
  #tiles = h("div.tiles");
  #checks = h("div.card");
  #charts = new Map();
  #sections = h(
    "div",
    SECTIONS.map(([title, layout, parts]) => [
      h("h2", title),
      h(
        `div.plots.${layout}`,
        parts.map((part) => this.#place(part)),
      ),
    ]),
  );
  #scheme = matchMedia("screen and (prefers-color-scheme: dark)");

  element = h("div", this.#channels, this.#notice, this.#tiles, this.#sections);

  /** `onChoice` is called when another channel is chosen; `byPeriod` puts periods on the trends' x axis. */
  constructor(options) {
    this.#options = options;
    this.#scheme.onchange = () => {
      if (!this.#drawn) return;
      this.#drawn = undefined;
      options.onChoice();
    };
  }

  /** Turn to the first output that has an active alarm. */
  turnTo(alarms) {
    this.output = alarms.find((alarm) => alarm.active && alarm.output != null)?.output ?? 0;
  }

  draw({ settings, quality, wanted, plots, trend, history, alarms, notice, outdated }) {
    const { output, input } = this;
    show(this.#channels, this.#chooser("output", settings.outputs), this.#chooser("input", settings.inputs));
    show(this.#notice, notice);
    this.element.classList.toggle("outdated", Boolean(outdated));
    this.#sections.hidden = !(quality && plots);
    if (!quality) return show(this.#tiles, h("p.card.empty", "There is no certified model to show."));

    const data = {
      settings,
      quality,
      wanted,
      plots,
      input,
      points: trend.filter((point) => point.output === output),
      history: history.filter((event) => (event.output ?? output) === output),
      active: (name) => isActive(alarms, name, output),
      reference: settings.reference ? "Deployed model" : "Baseline",
      byPeriod: this.#options.byPeriod,
    };
    show(this.#tiles, tiles(data));
    show(this.#checks, checks(data));
    if (!plots || plots === this.#drawn) return;
    this.#drawn = plots;
    for (const [describe, chart] of this.#charts) chart.draw(describe(data));
  }

  destroy() {
    this.#scheme.onchange = null;
    for (const chart of this.#charts.values()) chart.destroy();
  }

  #place(part) {
    if (part === checks) return this.#checks;
    this.#charts.set(part, new Chart());
    return this.#charts.get(part).element;
  }

  #chooser(channel, total) {
    if (total < 2) return null;
    const choose = (event) => {
      this[channel] = event.target.selectedIndex;
      this.#options.onChoice();
    };
    const options = Array.from({ length: total }, (_, index) =>
      h("option", { selected: index === this[channel] }, `${words(channel)} ${index}`),
    );
    return h("select", { "aria-label": channel, onchange: choose }, options);
  }
}
