// Alarm events as rows: those that stand, and those that have been.

import { h } from "./dom.js";
import { clock, count, sentence, words } from "./format.js";
import { badge, streamLink, table } from "./widgets.js";

export const needsAttention = (alarm) => !alarm.acknowledged && alarm.shelved_until == null;

/** Whether an alarm of this name is active, for one output or, without `output`, for any. */
export const isActive = (alarms, name, output) =>
  alarms.some((a) => a.active && a.name === name && (output == null || (a.output ?? output) === output));

export const alarmTitle = (alarm) => words(alarm.name) + (alarm.output ? `, output ${alarm.output}` : "");

export function alarmState(alarm) {
  const state = alarm.active ? "Active" : "Returned to normal";
  if (alarm.shelved_until != null) return `${state}, shelved until ${clock(alarm.shelved_until)}`;
  return `${state}, ${alarm.acknowledged ? "acknowledged" : "unacknowledged"}`;
}

/** An alarm looks like the health that it causes. */
const tone = (alarm) =>
  alarm.active ? ({ stale: "stale", excitation: "uncertified" }[alarm.name] ?? "degraded") : "good";

const COLUMNS = {
  time: ["Time", "fixed.muted", (alarm) => clock(alarm.time)],
  changed: ["Last change", "fixed.muted", (alarm) => clock(alarm.time)],
  period: ["Period", "number.wide", (alarm) => count(alarm.period)],
  stream: ["Stream", "stream", (alarm) => streamLink(alarm.stream)],
  alarm: ["Alarm", "fixed", (alarm) => badge(tone(alarm), alarmTitle(alarm))],
  record: ["Alarm", "fixed", alarmTitle],
  state: ["State", "fixed", alarmState],
  change: ["Change", "fixed", (alarm) => (alarm.active ? "Raised" : "Returned to normal")],
  message: ["What happened", "text", (alarm) => sentence(alarm.message)],
};

/** Standing alarms, each with the buttons that `buttons` gives it. */
export function standingAlarms(alarms, keys, buttons, whenEmpty) {
  const columns = [...keys.map((key) => COLUMNS[key]), ["", "actions", buttons]];
  const classes = (alarm) => (alarm.active && needsAttention(alarm) ? `urgent.${tone(alarm)}` : "");
  return table(columns, alarms, classes, whenEmpty);
}

/** Past changes, newest first. They are a record, so they take no colour. */
export function alarmHistory(events, keys) {
  const columns = keys.map((key) => COLUMNS[key]);
  return [
    h("h2", "Alarm history"),
    table(columns, events.toReversed(), () => "", "No alarm has been raised."),
  ];
}
