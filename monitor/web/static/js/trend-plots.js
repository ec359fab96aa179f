// The charts over time. Each takes a sheet's data, and describes a Chart.

import { timeKind } from "./clock.js";
import { capital, count, percent, stretch, timeUnit, words } from "./format.js";

const column = (points, key, scale = 1) =>
  points.map((point) => (point[key] == null ? null : scale * point[key]));

/** The x axis, with a mark wherever one of the alarms `names` was raised, and at each rebaseline. */
export function overTime({ settings, points, history, active }, ...names) {
  // A recording that is replayed at full speed gives many updates the same time.
  const kind = new Set(points.map((point) => point.time)).size <= points.length / 2 ? "period" : timeKind();
  const [unit, size] = timeUnit(points.at(-1)?.time);
  const [place, axis] = {
    date: [(event) => event.time, { label: "Time", time: true }],
    elapsed: [(event) => event.time / size, { label: `Time into the record (${unit})`, span: 0 }],
    period: [(event) => event.period, { label: capital(stretch(settings)), whole: true }],
  }[kind];
  const mark = (entry) =>
    entry.what === "Rebaselined"
      ? "Rebaseline"
      : ["raised", "escalated"].includes(entry.change) &&
        names.includes(entry.alarm) &&
        `${words(entry.alarm)} alarm`;
  const marks = history.toReversed().map((entry) => ({ label: mark(entry), value: place(entry) }));
  // A wall clock can be set back, and a plot needs its x in order.
  let latest = -Infinity;
  const values = points.map((point) => (latest = Math.max(latest, place(point))));
  return {
    alarm: names.some(active),
    x: { values, held: true, min: 0, span: 5, ...axis },
    marks: marks.filter(({ label, value }) => label && value != null),
  };
}

const baselineLevel = (value) => (value == null ? [] : [{ label: "Baseline", value }]);

const wantedLimit = ({ wanted }) =>
  wanted ? [{ label: `Wanted ${percent(wanted)}`, value: 100 * wanted }] : [];

export function drift(data) {
  const { settings, quality, points, reference } = data;
  return {
    title: "Drift",
    note: `How far the model's output is from the ${reference.toLowerCase()}'s.`,
    empty: [quality, ...points].some((point) => point.drift != null)
      ? undefined
      : "The baseline is still being learned.",
    ...overTime(data, "drift"),
    y: { label: "Drift (% of y)", zero: true },
    series: [
      { label: "Drift", values: column(points, "drift", 100), style: "line" },
      {
        label: `Limit: tolerance ${percent(settings.tolerance)} + uncertainty`,
        values: column(points, "drift_limit", 100),
        style: "dashed",
      },
    ],
  };
}

export const fit = (data) => ({
  title: "Fit over time",
  note: data.settings.periodic
    ? "100 % is a model that gives the mean period exactly."
    : "100 % means that no misfit stands out from the noise and the upsets.",
  ...overTime(data, "misfit"),
  y: { label: "Fit (%)", span: 10, max: 100.5 },
  series: [{ label: "Fit", values: column(data.points, "fit", 100), style: "line" }],
});

export const noise = (data) => ({
  title: "Noise and misfit",
  note: `Noise averages out over the ${stretch(data.settings)}s. Misfit stays.`,
  ...overTime(data, "noise"),
  y: { label: "RMS (units of y)", zero: true },
  series: [
    { label: "Noise", values: column(data.points, "noise_rms"), style: "line" },
    { label: "Misfit", values: column(data.points, "misfit_rms"), style: "dashed" },
  ],
  limits: baselineLevel(data.quality.baseline_noise_rms),
});

export const precision = (data) => ({
  title: "Precision over time",
  note: "The certified bound on the model's error. It rises when the window starts again.",
  ...overTime(data, "precision"),
  y: { label: "Error bound (% of y)", log: true },
  series: [{ label: "Certified", values: column(data.points, "precision", 100), style: "line" }],
  limits: wantedLimit(data),
});

export function precisionByPeriods(data) {
  const { settings, quality, wanted, points } = data;
  const { relative } = quality.region;
  const certified = new Map(
    points.filter((point) => !point.interim).map((point) => [point.periods, point.precision]),
  );
  certified.set(quality.periods, relative);
  const sizes = Array.from(
    { length: Math.log2(Math.max(settings.window, quality.periods)) },
    (_, index) => 2 << index,
  );
  const reached = sizes.map((size) => ({ precision: size <= quality.periods ? certified.get(size) : null }));
  const expected = sizes.map((size) =>
    relative == null ? null : 100 * relative * Math.sqrt(quality.periods / size),
  );
  const needed =
    wanted && relative > wanted && 2 ** Math.ceil(Math.log2(quality.periods * (relative / wanted) ** 2));
  return {
    title: "Precision against N",
    note: `Four times the ${stretch(settings)}s halve the error.${needed ? ` The wanted precision needs about N = ${count(needed)}.` : ""}`,
    x: {
      label: `${capital(stretch(settings))}s in the window, N`,
      log: true,
      margin: 0.04,
      values: sizes,
      ticks: sizes.filter((_, i) => sizes.length < 10 || i % 2),
    },
    y: { label: "Error bound (% of y)", log: true },
    series: [
      { label: "Expected, as 1/√N", values: expected, style: "dashed" },
      { label: "Certified", values: column(reached, "precision", 100), style: "dots" },
    ],
    limits: wantedLimit(data),
  };
}

export function risk(data) {
  const { points, quality } = data;
  const { withheld, confidence } = quality.certificate;
  return {
    title: "p̂ and its bounds",
    note: withheld
      ? `The bounds are withheld, because ${withheld}. The precision still holds.`
      : `p is the chance that the error exceeds ε. Its bounds hold at ${percent(confidence, 3)} confidence.`,
    ...overTime(data),
    y: { label: "Probability (%)", zero: true, span: 10, max: 105 },
    series: [
      { label: "p̂", values: column(points, "p_hat", 100), style: "line" },
      { label: "Exact bound", values: column(points, "p_bound_exact", 100), style: "dotted" },
      { label: "p̂ + ρ", values: column(points, "p_bound", 100), style: "dashed" },
    ],
  };
}
