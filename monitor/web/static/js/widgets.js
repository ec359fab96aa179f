// Small parts that several views share.

import { h } from "./dom.js";
import { count, words } from "./format.js";

export const PAGE_SIZE = 100;

export const badge = (health, text = words(health)) => h(`span.badge.${health}`, text);

export const name = (stream) => h("bdi.name", stream);

export const streamLink = (stream) =>
  h("a", { href: `#/stream?${new URLSearchParams({ stream })}` }, name(stream));

/** A bar for `value`, with `limit` at its middle. It takes colour only while there is an alarm. */
export function meter(value, limit, alarmed) {
  if (value == null || limit == null) return null;
  const width = `${Math.min(100, Math.round((50 * value) / limit))}%`;
  return h(alarmed ? "span.meter.over" : "span.meter", { "aria-hidden": "true" }, h("span", { width }));
}

/** A table from columns of [heading, cell classes, row => content], and each row's own classes. */
export function table(columns, rows, classesOf, whenEmpty) {
  if (!rows.length) return whenEmpty && h("p.card.empty", whenEmpty);
  const cell = (row, [heading, classes, content]) =>
    h(`td.${classes}`, { "data-label": heading }, content(row));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map(([heading, classes]) => h(`th.${classes}`, { scope: "col" }, heading)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          `tr.${classesOf(row)}`,
          columns.map((column) => cell(row, column)),
        ),
      ),
    ),
  );
}

export function pager(offset, total, go) {
  if (total <= PAGE_SIZE && !offset) return null;
  const turn = (label, to, disabled) =>
    h("button", { disabled, "data-to": to, onclick: () => go(to) }, label);
  const end = Math.min(offset + PAGE_SIZE, total);
  return h(
    "div.row.pager",
    h("span.muted", offset < total && `${count(offset + 1)} to ${count(end)} of ${count(total)}`),
    turn("Previous", Math.max(Math.min(offset, total) - PAGE_SIZE, 0), !offset),
    turn("Next", end, end >= total),
  );
}

export const facts = (pairs) =>
  h(
    "dl",
    pairs.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
