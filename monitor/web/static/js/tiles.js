// A certificate's figures: the tiles at the top, and the cards among the plots.

import { h } from "./dom.js";
import { count, fit, number, percent, stretch } from "./format.js";
import { badge, facts, meter, table } from "./widgets.js";

/** `before` is the baseline's figure, which stands beside the present one. What is `unsure` is faint. */
export function tile(title, value, remark, { alarm, bar, before, unsure } = {}) {
  const heading = h("div.row", h("span.muted", title), alarm && badge("degraded", "Alarm"));
  return h(
    `div.card.tile.${alarm ? "degraded" : ""}`,
    heading,
    h(unsure ? "strong.unsure" : "strong", value),
    bar && meter(...bar, alarm),
    h("span.muted.small", remark),
    before && h("span.small.before", before),
  );
}

export function tiles({ settings, quality, plots, wanted, active, reference, y }) {
  const {
    region,
    drift,
    drift_limit: limit,
    baseline_fit: usualFit,
    baseline_noise_rms: usualNoise,
  } = quality;
  const from =
    drift == null ? "no baseline yet" : `from the ${reference.toLowerCase()}; limit ${percent(limit)}`;
  return h(
    "div.tiles",
    tile("Drift", percent(drift), from, { alarm: active("drift"), bar: [drift, limit] }),
    tile(
      "Precision",
      region.relative == null ? "No bound" : `±${percent(region.relative)}`,
      `${percent(region.confidence)} sure; wanted ${percent(wanted)}`,
      { alarm: active("precision"), bar: [region.relative, wanted] },
    ),
    tile(
      "Fit",
      fit(quality.fit),
      quality.misfit_rms ? `misfit ${number(quality.misfit_rms, 2)} RMS` : "no misfit beyond the noise",
      {
        alarm: active("misfit"),
        unsure: region.relative == null,
        before:
          plots &&
          usualFit != null &&
          Math.min(plots.fit_noise_apart, usualFit) < 1 &&
          `${fit(plots.fit_noise_apart)} were there no noise; baseline ${fit(usualFit)}`,
      },
    ),
    tile("Noise", number(quality.noise_rms), `RMS, in units of ${y}`, {
      alarm: active("noise"),
      before: usualNoise != null && `Baseline ${number(usualNoise)}`,
    }),
    tile(
      "Window",
      `N = ${count(quality.periods)}`,
      `${stretch(settings)}s, of at most ${count(settings.window)}`,
    ),
  );
}

export function risk({ quality: { certificate }, wanted }) {
  const bound = (value) => (value == null ? "withheld" : `at most ${percent(value)}`);
  return [
    h("h3", "The chance of missing the wanted precision"),
    facts([
      ["Estimated, p̂", percent(certificate.p_hat)],
      ["Exact bound", bound(certificate.p_bound_exact)],
      ["The paper's bound, p̂ + ρ", bound(certificate.p_bound)],
      ["Confidence in the bounds", percent(certificate.confidence, 3)],
      ["Flips", count(certificate.flips)],
    ]),
    h(
      "p.muted.small",
      `ε is the wanted precision of ${percent(wanted)}. A flip is an error that the same noise, with other signs, ` +
        "would have caused.",
    ),
  ];
}

export function coefficients({ settings: { order }, quality, plots, input, reference }) {
  const terms = Array.from({ length: order }, (_, term) => input * order + term);
  const interval = ([low, high]) =>
    high == null ? "not determined" : `${number(low, 4)} to ${number(high, 4)}`;
  const columns = [
    ["Term", "number", (index) => (index % order) + 1],
    [
      "θ",
      "number",
      (index) => h(quality.significant[index] ? "strong" : "span", number(quality.theta[index], 5)),
    ],
    [
      `${percent(quality.region.confidence)} interval`,
      "number",
      (index) => interval(quality.intervals[index]),
    ],
    plots.baseline && [reference, "number", (index) => number(plots.baseline[index], 5)],
  ];
  return [
    h("h3", "As numbers"),
    h("p.muted.small", "Those in bold differ from zero."),
    h("div.coefficients", { tabindex: 0 }, table(columns.filter(Boolean), terms)),
  ];
}

export function checks({ settings, quality: { checks } }) {
  const answer = (holds, no = "No") =>
    holds == null ? "Too early to tell" : holds ? "Yes" : h("strong", no);
  const movement = `No: ${checks.shape === "step" ? "a step of" : "it wanders by"} ${percent(checks.movement)}`;
  const steady = ["Plant steady within the window", answer(checks.steady, movement)];
  // The noise is judged by comparing periods, which takes the same input in each.
  const isComparable = settings.periodic && (checks.steady == null || checks.independent != null);
  const noise = [
    ["Noise independent between periods", answer(checks.independent)],
    ["Noise Gaussian", answer(checks.gaussian)],
    ["Noise white", answer(checks.white)],
  ];
  return [
    h("h3", "Checks"),
    facts(isComparable ? [steady, ...noise] : [steady]),
    h(
      "p.muted.small",
      isComparable && "The bounds on p need all four. ",
      "The precision, the bands and the alarms do not need Gaussian or white noise",
      isComparable ? "." : ", and that is checked only where the input repeats exactly.",
    ),
  ];
}
