// All streams, worst first. The daemon sorts, searches and pages, so the page's size is not the fleet's.

import { alarmState, alarmTitle, isActive, needsAttention } from "./alarm-table.js";
import { get } from "./api.js";
import { h, show } from "./dom.js";
import { count, duration, fit, headline, NONE, percent } from "./format.js";
import { badge, meter, PAGE_SIZE, pager, streamLink, table } from "./widgets.js";

const gauge = (value, limit, alarmed) => [
  percent(value),
  value != null && limit != null && h("span.muted.small", ` / ${percent(limit)}`),
  meter(value, limit, alarmed),
];

function tag(alarm) {
  const calm =
    alarm.shelved_until != null ? "shelved" : !alarm.active ? "cleared" : alarm.acknowledged && "ack’d";
  const text = alarmTitle(alarm) + (calm ? ` · ${calm}` : "");
  return [
    h(
      needsAttention(alarm) && alarm.active ? "span.tag.urgent" : "span.tag",
      { title: alarmState(alarm) },
      text,
    ),
    " ",
  ];
}

const columns = (now) => [
  ["Health", "fixed", (row) => badge(row.health)],
  ["Stream", "stream", (row) => streamLink(row.stream)],
  [
    "Verdict",
    "text",
    (row) => [row.alarms.map(tag), h(row.health === "good" ? "span.muted" : "span", headline(row.reason)[0])],
  ],
  ["Drift / limit", "gauge", (row) => gauge(row.drift, row.drift_limit, isActive(row.alarms, "drift"))],
  [
    "Precision / wanted",
    "gauge",
    (row) => gauge(row.precision, row.wanted_precision, isActive(row.alarms, "precision")),
  ],
  ["Fit", "number", (row) => fit(row.fit)],
  ["Periods", "number.wide", (row) => count(row.periods)],
  ["Updated", "number.wide", (row) => (row.updated == null ? NONE : `${duration(now - row.updated)} ago`)],
];

const rowClasses = (row) => `${row.health}.${["good", "learning"].includes(row.health) ? "" : "urgent"}`;

export function fleetView(initial, setParameters) {
  const search = h("input.push", {
    type: "search",
    placeholder: "Search streams",
    "aria-label": "Search streams",
    maxlength: 256,
    value: initial.get("search"),
    oninput: () => setParameters({ search: search.value, offset: 0 }),
  });
  const chips = h("div.row.chips");
  const list = h("div");
  let health, offset;

  function chip(value, label, total) {
    const choose = () => setParameters({ health: value, offset: 0 });
    const attributes = { "aria-pressed": String(value === health), onclick: choose };
    return h(total ? "button.chip" : "button.chip.none", attributes, label, h("strong", count(total)));
  }

  return {
    title: "Fleet",
    element: h("div", h("div.row.filters", chips, search), list),

    load(parameters) {
      health = parameters.get("health");
      offset = Number(parameters.get("offset"));
      return get("streams", { search: parameters.get("search"), health, offset, limit: PAGE_SIZE });
    },

    draw({ streams, counts, total, daemon }) {
      const all = Object.values(counts).reduce((sum, each) => sum + each);
      show(
        chips,
        chip(null, "All", all),
        Object.entries(counts).map(([key, n]) => chip(key, badge(key), n)),
      );
      const filtered = health || offset || search.value;
      const whenEmpty = filtered ? "No stream matches." : "No stream has sent a sample yet.";
      show(
        list,
        table(columns(daemon.time), streams, rowClasses, whenEmpty),
        pager(offset, total, (to) => setParameters({ offset: to })),
      );
    },
  };
}
