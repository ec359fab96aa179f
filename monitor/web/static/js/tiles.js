// A certificate's headline figures, and the checks of its assumptions.

import { h } from "./dom.js";
import { count, fit, NONE, number, percent } from "./format.js";
import { badge, facts, meter } from "./widgets.js";

function tile(title, value, remark, { alarm, bar } = {}) {
  const heading = h("div.row", h("span.muted", title), alarm && badge("degraded", "Alarm"));
  const gauge = bar && meter(...bar, alarm);
  return h(
    `div.card.tile.${alarm ? "degraded" : ""}`,
    heading,
    h("strong", value),
    gauge,
    h("span.muted.small", remark),
  );
}

export function tiles({ settings, quality, wanted, active, reference }) {
  const { region, certificate, drift, drift_limit: limit } = quality;
  const bound = certificate.p_bound_exact;
  return [
    tile(
      "Drift",
      percent(drift),
      drift == null ? "no baseline yet" : `from the ${reference.toLowerCase()}; limit ${percent(limit)}`,
      {
        alarm: active("drift"),
        bar: [drift, limit],
      },
    ),
    tile(
      "Precision",
      region.relative == null ? NONE : `±${percent(region.relative)}`,
      `${percent(region.confidence)} sure; wanted ${percent(wanted)}`,
      { alarm: active("precision"), bar: [region.relative, wanted] },
    ),
    tile(
      "Fit",
      fit(quality.fit),
      quality.misfit_rms ? `misfit ${number(quality.misfit_rms, 2)} RMS` : "no misfit beyond the noise",
      { alarm: active("misfit") },
    ),
    tile("Noise", number(quality.noise_rms), "RMS, in units of y", { alarm: active("noise") }),
    tile("Window", `N = ${count(quality.periods)}`, `periods, of at most ${count(settings.window)}`),
    tile(
      "Error beyond ε",
      `p̂ = ${percent(certificate.p_hat)}`,
      bound == null ? "its bound is withheld" : `the chance is at most ${percent(bound)}`,
    ),
  ];
}

export function checks({ quality: { checks } }) {
  const answer = (holds, no = "No") =>
    holds == null ? "Too early to tell" : holds ? "Yes" : h("strong", no);
  const movement = `No: ${checks.shape === "step" ? "a step of" : "it wanders by"} ${percent(checks.movement)}`;
  return [
    h("h3", "Checks"),
    facts([
      ["Plant steady within the window", answer(checks.steady, movement)],
      ["Noise independent between periods", answer(checks.independent)],
      ["Noise Gaussian", answer(checks.gaussian)],
      ["Noise white", answer(checks.white)],
    ]),
    h(
      "p.muted.small",
      "The bounds on p need all four. The precision, the bands and the alarms do not need Gaussian or white noise.",
    ),
  ];
}
