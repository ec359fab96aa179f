// Numbers, times and names in words.

export const NONE = "–";

export function number(value, digits = 3) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  const plain = size === 0 || (size >= 1e-4 && size < 10 ** Math.max(6, digits));
  return (plain ? String(rounded) : rounded.toExponential().replace("+", "")).replace(/^-/, "−");
}

export const count = (value) => (value == null ? NONE : value.toLocaleString("en"));

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (share, digits = 2) =>
  share == null ? NONE : `${number(100 * share, digits)}\u00a0%`;

export const fit = (share) => (share == null ? NONE : `${(100 * share).toFixed(1)}\u00a0%`);

export function duration(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(Math.max(seconds, 0) / size)}\u00a0${unit}`;
}

/** Local time on the 24-hour clock, with the date unless it is today's. */
export function clock(unixTime) {
  const iso = (date) => date.toLocaleString("sv").split(" ");
  const [day, time] = iso(new Date(1000 * unixTime));
  return day === iso(new Date())[0] ? time : `${day} ${time}`;
}

/** A key such as "data_loss" as "Data loss". */
export const words = (key) => key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");

export const sentence = (text) => (text ? text[0].toUpperCase() + text.slice(1).replace(/[^.]$/, "$&.") : "");

/** The first sentence, which says what is the case, and the others, which advise. */
export function headline(text) {
  const [first, ...rest] = sentence(text).split(/(?<=\.) (?=[A-Z])/);
  return [first, rest.join(" ")];
}

export function model({ basis, order, pole, delay, period, inputs, outputs, sample_rate: rate }) {
  const poles = Array.isArray(pole)
    ? `poles ${number(pole[0])} ± ${number(pole[1])}j`
    : `pole ${number(pole)}`;
  return [
    `${basis === "fir" ? "FIR" : words(basis)} model, ${plural(order, "term")}${pole == null ? "" : `, ${poles}`}`,
    `delay ${plural(delay, "sample")}`,
    `T = ${plural(period, "sample")}${rate ? ` (${number(period / rate)} s)` : ""}`,
    inputs * outputs > 1 && `${plural(inputs, "input")}, ${plural(outputs, "output")}`,
  ]
    .filter(Boolean)
    .join(" · ");
}
