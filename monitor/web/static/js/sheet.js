// The figures and charts of one certificate. The dashboard and the report both draw it.

import { alarmTitle, concerns, withOnset } from "./alarm-table.js";
import { Chart } from "./chart.js";
import { moment } from "./clock.js";
import { h, show } from "./dom.js";
import { capital, count, headline, regimeName, sentence, signalName, stretch } from "./format.js";
import * as model from "./model-plots.js";
import { nyquist, NyquistPlot } from "./nyquist.js";
import * as process from "./process.js";
import * as cards from "./tiles.js";
import * as trend from "./trend-plots.js";
import { badge, button } from "./widgets.js";

/** Each part of a section is drawn by a function of the sheet's data, and is left out if that gives nothing. */
const chart = (describe) => ({ describe, make: () => new Chart() });

function card() {
  const element = h("div.card");
  return { element, draw: (content) => show(element, content) };
}

const text = (describe) => ({ describe, make: card });

/** The paper's bounds on p exist only for a periodic input. */
const underProbe = (describe) => (data) => data.settings.periodic && describe(data);

const SECTIONS = [
  ["The process", [...process.termTrends.map(chart), text(process.form)]],
  [
    "Is the controller safe?",
    [
      { describe: nyquist, make: () => new NyquistPlot() },
      chart(process.sensitivityTrend),
      text(process.advice),
    ],
  ],
  ["Has the plant changed?", [trend.drift, model.step, model.change, model.gain, model.phase].map(chart)],
  [
    "Does the model describe it?",
    [...[model.period, model.residual, model.probe, trend.fit, trend.noise].map(chart), text(cards.checks)],
  ],
  ["How precise is the model?", [trend.precisionByPeriods, trend.precision].map(chart)],
  [
    "How likely is a larger error?",
    [text(underProbe(cards.risk)), chart(underProbe(model.flips)), chart(underProbe(trend.risk))],
  ],
  ["The model's coefficients", [chart(model.coefficients), text(cards.coefficients)]],
];

/** The advice in `reason` is left out where the `alarms` are `listed` beside it, and one of them gives it. */
export function verdict({ title, health, reason, remark, buttons, alarms, listed }) {
  const [finding, advice] = headline(withOnset(reason, alarms));
  const quoted = alarms.find((alarm) => alarm.active && reason.includes(alarm.message));
  const subject = (quoted?.signal || quoted?.regime != null) && h("strong", `${alarmTitle(quoted)}: `);
  const repeated = listed && alarms.some((alarm) => sentence(alarm.message).includes(advice));
  return h(
    `section.card.verdict.${health}`,
    h(
      "div",
      h("div.row", h("h1.name", title), badge(health)),
      h("p.sentence", subject, finding),
      advice && !repeated && h("p", advice),
      h("p.muted.small", remark),
    ),
    buttons,
  );
}

function provenance({ settings, quality, points }) {
  const noun = stretch(settings);
  const basis = `on N = ${count(quality.periods)} ${noun}s, the last being ${noun} ${count(quality.period)}`;
  // A certificate is sent again while the plant idles, so its own time is that of the first sending.
  const first = points.find((point) => !point.interim && point.period === quality.period) ?? quality;
  const time = moment(first.time, quality.period);
  return time.startsWith("period") ? `Certificate ${basis}` : `Certificate of ${time}, ${basis}`;
}

export class Sheet {
  choice = { output: 0, input: 0, regime: null };
  #onChoice;
  #opened = false;
  #followsRegime = true;
  #drawn;
  #channels = h("div.row.channels");
  #notice = h("p.notice");
  #tiles = h("div.figures");
  #sections = SECTIONS.map(([title, parts]) => {
    const made = parts.map(({ describe, make }) => ({ describe, part: make() }));
    const elements = made.map(({ part }) => part.element);
    return { made, element: h("section", h("h2", title), h("div.plots", elements)) };
  });
  #plots = h(
    "div",
    this.#sections.map((section) => section.element),
  );
  #scheme = matchMedia("screen and (prefers-color-scheme: dark)");

  element = h("div", this.#channels, this.#notice, this.#tiles, this.#plots);

  /** `onChoice` is called when another signal or regime is chosen, and should `draw`. */
  constructor({ onChoice }) {
    this.#onChoice = onChoice;
    this.#scheme.onchange = () => {
      if (!this.#drawn) return;
      this.#drawn = undefined;
      onChoice();
    };
  }

  shows({ output, regime }) {
    return output === this.choice.output && regime === this.choice.regime;
  }

  /** Open on the first output and regime in alarm. Otherwise keep to the plant's regime until one is chosen. */
  follow(alarms, certificates, present) {
    const hasCertificate = (regime) => certificates.some((each) => each.regime === regime);
    const alarmed = !this.#opened && alarms.find((alarm) => alarm.active && alarm.output != null);
    this.#opened = true;
    if (alarmed) {
      Object.assign(this.choice, { output: alarmed.output, regime: alarmed.regime });
      this.#followsRegime = alarmed.regime === present;
    }
    if (!hasCertificate(this.choice.regime) || (this.#followsRegime && hasCertificate(present)))
      this.choice.regime =
        hasCertificate(present) || !certificates.length ? present : certificates.at(-1).regime;
  }

  /** `drawn` is the chosen certificate with its curves. Until it has come, the tiles show the latest event. */
  draw({ settings, certificates, drawn, wanted, trend, history, alarms, present, notice, outdated }) {
    const quality = drawn?.quality ?? certificates.find((each) => this.shows(each));
    const active = alarms
      .filter((alarm) => alarm.active && concerns(alarm, this.choice))
      .map(({ name }) => name);
    const data = {
      settings,
      quality,
      wanted: drawn?.wanted ?? wanted,
      plots: drawn,
      input: this.choice.input,
      points: trend.filter((point) => this.shows(point)),
      history: history.filter((entry) => concerns(entry, this.choice)),
      active: (name) => active.includes(name),
      reference: settings.reference ? "Deployed model" : "Baseline",
      u: signalName(settings, "input", this.choice.input) ?? "u",
      y: signalName(settings, "output", this.choice.output) ?? "y",
    };
    show(
      this.#channels,
      this.#regimes(certificates, alarms, present),
      this.#chooser(settings, "output"),
      this.#chooser(settings, "input"),
      quality && h("span.push.muted.small.provenance", provenance(data)),
    );
    show(this.#notice, notice);
    this.element.classList.toggle("outdated", Boolean(outdated));
    this.#plots.hidden = !drawn;
    const figures = quality && [h("div", drawn && process.processTiles(data)), cards.tiles(data)];
    show(this.#tiles, figures ?? h("p.card.empty", "There is no certified model to show."));
    const inputs = [drawn, trend, active.join()];
    if (!drawn || inputs.every((each, index) => each === this.#drawn?.[index])) return;
    this.#drawn = inputs;
    for (const { made, element } of this.#sections) {
      const specs = made.map(({ describe }) => describe(data));
      element.hidden = !specs.some(Boolean);
      made.forEach(({ part }, index) => {
        part.element.hidden = !specs[index];
        if (specs[index]) part.draw(specs[index]);
      });
    }
  }

  destroy() {
    this.#scheme.onchange = null;
    for (const { made } of this.#sections) for (const { part } of made) part.destroy?.();
  }

  #regimes(certificates, alarms, present) {
    const regimes = [...new Set(certificates.map((each) => each.regime))];
    if (regimes.every((regime) => regime == null)) return null;
    regimes.sort((a, b) => String(a).localeCompare(String(b), "en", { numeric: true }));
    return regimes.map((regime) => {
      const choose = () => {
        [this.choice.regime, this.#followsRegime] = [regime, false];
        this.#onChoice();
      };
      const alarmed = alarms.some((alarm) => alarm.active && alarm.output != null && alarm.regime === regime);
      const label = [
        regimeName(regime),
        regime === present && h("span.muted", "now"),
        alarmed && badge("degraded", "Alarm"),
      ];
      return button(label, ["regime", regime], choose, {
        class: "chip",
        "aria-pressed": String(regime === this.choice.regime),
      });
    });
  }

  #chooser(settings, side) {
    if (settings[`${side}s`] < 2) return null;
    const choose = (event) => {
      this.choice[side] = event.target.selectedIndex;
      this.#onChoice();
    };
    const options = Array.from({ length: settings[`${side}s`] }, (_, index) =>
      h(
        "option",
        { selected: index === this.choice[side] },
        settings[`${side}_names`]?.[index] ?? `${capital(side)} ${index}`,
      ),
    );
    return h(
      "label.row",
      h("span.muted", capital(side)),
      h("select", { "aria-label": side, onchange: choose }, options),
    );
  }
}
