// The charts of one model. Each takes a sheet's data, and describes a Chart.

import { count, number, percent, timeUnit } from "./format.js";

const map = (values, f) => values.map((value, index) => (value == null ? null : f(value, index)));
const decibels = (gain) => (gain > 0 ? 20 * Math.log10(gain) : -Infinity);
const finite = (values) => values.map((value) => (Number.isFinite(value) ? value : null));
const level = (quality) => percent(quality.region.confidence);

function frequencyAxis({ settings: { sample_rate: rate }, plots }) {
  const values = map(plots.frequency.frequency, (f) => f * (rate ?? 1));
  return { label: `Frequency (${rate ? "Hz" : "cycles per sample"})`, log: true, values };
}

function timeAxis({ sample_rate: rate }, samples) {
  const [unit, size] = rate ? timeUnit(samples.at(-1) / rate) : ["samples", 1];
  return { label: `Time (${unit})`, whole: !rate, values: map(samples, (k) => k / (rate ?? 1) / size) };
}

/** The model as a line, with a dot and an interval at each frequency that the probe excites. */
function bode({ settings, quality, plots, reference }, values, baseline, low, high) {
  const { radius } = plots.frequency;
  const interval = { label: `${level(quality)} band`, low: map(radius, low), high: map(radius, high) };
  return [
    baseline && { label: reference, values: baseline, style: "dashed" },
    { label: "Model", values, style: "line" },
    {
      label: settings.periodic ? "Probed" : "Excited",
      values: map(radius, (_, index) => values[index]),
      style: "dots",
      interval,
    },
  ];
}

export function gain(data) {
  const { gain, baseline_gain: baseline } = data.plots.frequency;
  const [now, before] = [gain, baseline].map((values) => values && finite(map(values, decibels)));
  return {
    title: "Bode gain",
    note: "Certified at the dots, where the input has power, and only there.",
    x: frequencyAxis(data),
    y: { label: "Gain (dB)", span: 3 },
    series: bode(
      data,
      now,
      before,
      (r, i) => decibels(gain[i] - r),
      (r, i) => decibels(gain[i] + r),
    ),
  };
}

export function phase(data) {
  const { gain, phase, baseline_phase: baseline } = data.plots.frequency;
  const turn = (radius, index) =>
    radius < gain[index] ? (180 / Math.PI) * Math.asin(radius / gain[index]) : 180;
  return {
    title: "Bode phase",
    note: "More lag at high frequencies points to a longer dead time.",
    x: frequencyAxis(data),
    y: { label: "Phase (degrees)", span: 10 },
    series: bode(
      data,
      phase,
      baseline,
      (r, i) => phase[i] - turn(r, i),
      (r, i) => phase[i] + turn(r, i),
    ),
  };
}

export function change(data) {
  const { gain, radius, change, baseline_gain: baseline } = data.plots.frequency;
  const { tolerance } = data.settings;
  const share = (of, scale) => finite(map(radius, (_, index) => (100 * of[index]) / scale[index]));
  return {
    title: "Change by frequency",
    note: "Level means the gain has changed; sloped, the dynamics.",
    x: frequencyAxis(data),
    y: { label: "Share of the gain (%)", log: true },
    series: [
      {
        label: `Model's ${level(data.quality)} band`,
        values: share(radius, baseline ?? gain),
        style: "rings",
      },
      change && {
        label: `Change from ${data.reference.toLowerCase()}`,
        values: share(change, baseline),
        style: "dots",
      },
    ],
    limits:
      change && tolerance
        ? [{ label: `Overall tolerance ${percent(tolerance)}`, value: 100 * tolerance }]
        : [],
  };
}

export function step({ settings, quality, plots, reference, u }) {
  const { sample, response, radius, baseline } = plots.step;
  const [low, high] = [-1, 1].map((sign) => map(radius, (r, index) => response[index] + sign * r));
  const interval = { label: `${level(quality)} band`, low, high, filled: true };
  const ending = settings.integrating ? " An integrator never settles." : "";
  const unknown = radius.includes(null);
  return {
    title: "Step response",
    note: unknown
      ? "Where there is no band, the input does not determine it: do not rely on it."
      : `To a unit step in ${u}.${ending}`,
    x: timeAxis(settings, sample),
    y: { label: "y per unit of u", zero: true },
    series: [
      baseline && { label: reference, values: baseline, style: "dashed" },
      { label: "Model", values: response, style: unknown ? "dotted" : "line", interval },
    ],
  };
}

export function coefficients({ settings: { order }, quality, plots, input, reference }) {
  const terms = (values) => values.slice(input * order, (input + 1) * order);
  const intervals = terms(quality.intervals);
  const low = intervals.map(([limit]) => limit ?? -Infinity);
  const high = intervals.map(([, limit]) => limit ?? Infinity);
  const unbounded = high.filter((limit) => limit === Infinity).length;
  const significant = terms(quality.significant).filter(Boolean).length;
  return {
    title: "Coefficients",
    note:
      `${count(significant)} of ${count(order)} differ from zero.` +
      (unbounded ? ` The input does not determine ${count(unbounded)}.` : ""),
    x: { label: "Term", whole: true, span: 2, margin: 0.05, values: intervals.map((_, index) => index + 1) },
    y: { label: "θ (y per unit of u)", zero: true },
    series: [
      plots.baseline && { label: reference, values: terms(plots.baseline), style: "rings" },
      {
        label: "Model",
        values: terms(quality.theta),
        style: "dots",
        interval: { label: `${level(quality)} interval`, low, high },
      },
    ],
  };
}

export const period = ({ settings, plots: { period } }) => ({
  title: `Measured and modelled ${settings.periodic ? "period" : "output"}`,
  note: settings.periodic
    ? "The mean output over the window, and the model's."
    : "Up to the latest move of the input. Load upsets part the two, and are no fault of the model.",
  x: timeAxis(settings, period.sample),
  y: { label: "Output (units of y)" },
  series: [
    { label: "Measured", values: period.measured, style: "soft" },
    { label: "Modelled", values: period.modelled, style: "line" },
  ],
});

export const residual = ({ settings, plots: { period } }) => ({
  title: "Residual",
  note: settings.periodic
    ? "A pattern points to too few terms or a nonlinearity."
    : "Slow wander is load upsets. What follows the input is misfit.",
  x: timeAxis(settings, period.sample),
  y: { label: "Residual (units of y)", zero: true },
  series: [
    {
      label: "Measured − modelled",
      values: map(period.measured, (y, i) => y - period.modelled[i]),
      style: "line",
    },
  ],
});

export const probe = ({ settings, quality, plots: { period } }) => ({
  title: settings.periodic ? "Probe" : "Input",
  note: `${settings.periodic ? "One period of the input. It" : "The same stretch. The window"} determines ${quality.rank} of ${quality.theta.length} directions of θ.`,
  x: timeAxis(settings, period.sample),
  y: { label: "Input (units of u)" },
  series: [{ label: "Input", values: period.u, style: "line" }],
});

export function flips({ quality: { certificate }, plots: { flips } }) {
  const sizes = map(flips.size, (size) => size / (certificate.epsilon || 1)).toReversed();
  return {
    title: "Flips against ε",
    note: `Each flip is an error that the noise could have caused. p̂ = ${percent(certificate.p_hat)} of them reach ε.`,
    x: { label: "Size of a flip, in multiples of ε", log: true, margin: 0.06, values: sizes },
    y: { label: "Flips this large (%)", zero: true, max: 105 },
    series: [
      {
        label: "Flips",
        values: map(flips.share, (share) => 100 * share).toReversed(),
        style: sizes.length < 32 ? "dots" : "line",
      },
    ],
    marks: [{ label: "ε", value: 1, always: true }],
  };
}
