// One captioned plot, drawn by uPlot from a plain description:
//
//   { title, note, alarm, x: axis & {values, held}, y: axis, series, limits, marks }, or { title, note, empty }
//   axis:   { label, log, time, whole, zero, span, min, max, margin, ticks, reach }
//           span is the least extent shown, and reach holds further values to take in
//           held draws each value as standing until the next
//   series: { label, values, style, interval: {label, low, high, filled, unscaled} }   unscaled may run off the plot
//   limits: [{ label, value }] across the plot;  marks: [{ label, value }] up it

import { axis, logSafe, xRange, yRange } from "./axes.js";
import { axisDate, clock } from "./clock.js";
import { h, show } from "./dom.js";
import { number } from "./format.js";
import { drawIntervals, drawRules, palette } from "./overlay.js";
import { badge } from "./widgets.js";

const HEIGHT = 210;
const PRINTED_WIDTH = 330;

const STYLES = {
  line: { ink: "ink", width: 1.6 },
  soft: { ink: "band", width: 4.5 },
  dashed: { ink: "faint", width: 1.8, dash: [6, 4] },
  dotted: { ink: "muted", width: 1.6, dash: [2, 3] },
  dots: { ink: "ink", size: 6 },
  rings: { ink: "muted", size: 10, hollow: true },
};

const isCrowded = ({ values }) => values.filter((value) => value != null).length > 48;

function seriesOptions({ style, values }, { alarm, x }, colours) {
  const { ink, width, dash, size, hollow } = STYLES[style];
  const stroke = colours[alarm && style === "line" ? "alarm" : ink];
  if (!size) {
    const alone = (plot, index) => plot.data[index].filter((value) => value != null).length === 1;
    const paths = x.held ? uPlot.paths.stepped({ align: 1 }) : uPlot.paths.linear();
    const dashes = dash?.map((length) => length * devicePixelRatio);
    return { stroke, width, dash: dashes, paths, pxAlign: 0, points: { show: alone, fill: stroke } };
  }
  const points = { show: true, size: isCrowded({ values }) ? size / 2 : size, width: 1.2 };
  return { stroke, paths: () => null, points: { ...points, fill: hollow ? "transparent" : stroke } };
}

/** Where a chart has dots, they are what is worth reading. */
function nearestDot(series, index) {
  const dots = series.findLast(({ style }) => STYLES[style].size)?.values ?? [];
  const drawn = [...dots.keys()].filter((other) => dots[other] != null);
  return index == null
    ? index
    : (drawn.sort((a, b) => Math.abs(a - index) - Math.abs(b - index))[0] ?? index);
}

export class Chart {
  #caption = h("figcaption");
  #canvas = h("div.canvas", { role: "img" });
  #legend = h("div.legend");
  #fitScreen = () => this.#plot?.setSize(this.#size());
  #fitPaper = () => this.#plot?.setSize({ width: PRINTED_WIDTH, height: HEIGHT });
  #resizes = new ResizeObserver(this.#fitScreen);
  #plot;
  #spec;
  #shape;
  #zoom;

  element = h("figure.card", this.#caption, this.#canvas, this.#legend);

  constructor() {
    this.#resizes.observe(this.#canvas);
    addEventListener("beforeprint", this.#fitPaper);
    addEventListener("afterprint", this.#fitScreen);
    this.#canvas.ondblclick = () => this.#zoomTo(undefined);
  }

  draw(spec) {
    const { title, note, alarm, empty } = spec;
    this.element.classList.toggle("degraded", Boolean(alarm));
    this.#canvas.ariaLabel = empty ?? title;
    show(
      this.#caption,
      h("div.row", h("h3", title), alarm && badge("degraded", "Alarm")),
      h("p.muted.small", note),
    );
    if (empty) {
      this.#discard();
      show(this.#canvas, h("p.empty", empty));
      show(this.#legend);
      return;
    }
    this.#spec = logSafe({ limits: [], marks: [], ...spec, series: spec.series.filter(Boolean) });
    const { x, y, series } = this.#spec;
    const data = [x.values, ...series.map((each) => each.values)];
    const colours = palette();
    const shape = JSON.stringify([
      x.label,
      x.ticks,
      y.label,
      series.map((s) => [s.style, isCrowded(s)]),
      alarm,
      colours,
    ]);
    if (shape !== this.#shape) {
      this.#discard();
      this.#canvas.replaceChildren();
      this.#plot = new uPlot(this.#options(colours), data, this.#canvas);
      this.#shape = shape;
    } else {
      this.#plot.setData(data);
    }
    this.#describe(this.#plot.cursor.idx);
  }

  destroy() {
    this.#resizes.disconnect();
    removeEventListener("beforeprint", this.#fitPaper);
    removeEventListener("afterprint", this.#fitScreen);
    this.#discard();
  }

  #discard() {
    this.#plot?.destroy();
    this.#plot = this.#shape = this.#zoom = undefined;
  }

  #size() {
    return { width: this.#canvas.clientWidth || 400, height: HEIGHT };
  }

  #options(colours) {
    const { x, y, series } = this.#spec;
    const across = () => this.#zoom ?? xRange(this.#spec);
    return {
      ...this.#size(),
      tzDate: axisDate,
      padding: [10, 28, 0, 0], // half the label of a time fits past the right end
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 6 } },
      scales: {
        x: { time: Boolean(x.time), distr: x.log ? 3 : 1, range: across },
        y: { distr: y.log ? 3 : 1, range: () => yRange(this.#spec, across()) },
      },
      axes: [axis(x, colours, false), axis(y, colours, true)],
      series: [{}, ...series.map((each) => seriesOptions(each, this.#spec, colours))],
      hooks: {
        drawAxes: [(plot) => drawIntervals(plot, this.#spec, colours)],
        draw: [(plot) => drawRules(plot, this.#spec, colours)],
        setCursor: [(plot) => this.#describe(plot.cursor.idx)],
        setSelect: [(plot) => this.#select(plot)],
      },
    };
  }

  #select(plot) {
    const { left, width } = plot.select;
    if (!width) return;
    this.#zoomTo([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
    plot.setSelect({ width: 0, height: 0 }, false);
  }

  /** A drag zooms in, and outlives updates. A double click shows all again. */
  #zoomTo(range) {
    this.#zoom = range;
    this.#plot?.setData(this.#plot.data);
  }

  /** The legend: names at rest, and the values under the pointer. */
  #describe(pointed) {
    const { x, series } = this.#spec;
    const index = nearestDot(series, pointed);
    const key = (style, text) => h(`span.key.${style}`, text);
    if (x.values[index] == null) {
      const keys = series.map(({ style, label, interval }) => [
        key(style, label),
        interval && key("band", interval.label),
      ]);
      return show(this.#legend, keys);
    }
    const reading = ({ style, values, interval }) => {
      const limits =
        interval?.high[index] != null &&
        ` (${number(interval.low[index], 4)} to ${number(interval.high[index], 4)})`;
      return key(style, [number(values[index], 4), limits]);
    };
    show(
      this.#legend,
      h("span", `At ${x.time ? clock(x.values[index]) : number(x.values[index], 6)}`),
      series.map(reading),
    );
  }
}
