// The history, newest first.

/** @import { PortEvent, Scene } from "../types.js" */
import { h } from "../dom.js";
import { matcher } from "../model.js";
import { ago, card, emptyState, noMatch } from "../parts.js";
import { brief } from "../words.js";

const day = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @param {Scene} scene */
export function activityView({ model, route }) {
  if (model.history.length === 0) {
    return emptyState("Nothing has happened yet", "Servers that start and stop, claims and releases appear here.");
  }
  const matches = matcher(route.query);
  const events = model.history.filter(({ port, kind, text }) => matches(`${port} ${kind} ${text}`));
  if (events.length === 0) return noMatch();
  const days = Map.groupBy(events.toReversed(), (event) => day.format(new Date(event.time)));
  return h("div.stack", {},
    [...days].map(([date, ofDay]) => card(date, null, h("ol.log", {}, ofDay.map(logLine)))),
    h("p.remark", {}, "These are the latest events. ", h("code", {}, "berth history"), " goes further back."),
  );
}

/** @param {PortEvent} event */
function logLine({ time, kind, port, text }) {
  return h("li", { "data-kind": kind, "data-row": true },
    h("time", { datetime: time }, clock.format(new Date(time))),
    h("button.number", { "data-port": port }, port),
    h("span.kind", {}, kind),
    h("span.text", {}, brief(text)),
  );
}

/**
 * @param {PortEvent[]} events Oldest first.
 * @param {{ withPorts: boolean }} options
 */
export function timeline(events, { withPorts }) {
  const entries = events.toReversed().map(({ time, kind, port, text }) => {
    return h("li", { "data-kind": kind, "data-row": true },
      h("span.kind", {}, kind),
      withPorts && h("button.number", { "data-port": port }, port),
      ago(time),
      h("span.text", {}, brief(text)),
    );
  });
  return h("ol.timeline", {}, entries);
}
