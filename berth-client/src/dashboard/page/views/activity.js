// The history, newest first.

/** @import { Entry, Model, Scene, View } from "../types.js" */
import { h } from "../dom.js";
import { ago, card, emptyState, roving, showMore } from "../parts.js";
import { retold } from "../words.js";

const PAGE = 100;
const MOST_IN_DRAWER = 20;

const day = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @type {View} */
export const activity = {
  count: ({ history, matches }) => (typeof history === "string" ? null : history.filter(matches).length),
  draw({ model, history, matches, pages }) {
    if (typeof history === "string") return pending(history);
    if (history.length === 0) {
      return emptyState("Nothing has happened yet", "Servers that start and stop, claims and releases appear here.");
    }
    const found = history.filter(matches);
    const days = Map.groupBy(found.slice(0, PAGE * pages), (entry) => day.format(new Date(entry.time)));
    return h("div.stack", {},
      [...days].map(([date, entries]) => {
        return roving(card(date, null, h("ol.log", {}, entries.map((entry) => logLine(entry, model)))));
      }),
      showMore(found.length - PAGE * pages),
    );
  },
};

/** @param {"loading" | "failed"} state */
function pending(state) {
  return h("p.remark", {}, state === "loading" ? "Reading the history…" : "The history cannot be read just now.");
}

/**
 * @param {Entry} entry
 * @param {Model} model
 */
function logLine({ key, time, kind, port, where, said }, model) {
  return h("li", { "data-key": key, "data-kind": kind, "data-row": true },
    h("time", { datetime: time }, clock.format(new Date(time))),
    port ? h("button.number", { "data-port": port }, port) : h("span"),
    h("span.kind", {}, kind),
    h("span.where", {}, where),
    h("span.text", {}, retold(said, model)),
  );
}

/**
 * The latest events of one port or checkout.
 * @param {Scene} scene
 * @param {(entry: Entry) => boolean} concerns
 */
export function timeline({ model, history, route }, concerns) {
  if (typeof history === "string") return pending(history);
  const found = history.filter(concerns);
  if (found.length === 0) return h("p.remark", {}, "Nothing is on record.");
  const items = found.slice(0, MOST_IN_DRAWER).map(({ key, time, kind, port, said }) => {
    return h("li", { "data-key": key, "data-kind": kind },
      h("span.kind", {}, kind),
      port !== route.port && h("b", {}, port),
      ago(time),
      h("span.text", {}, retold(said, model)),
    );
  });
  const earlier = found.length - items.length;
  return h("div.stack", {}, h("ol.timeline", {}, items), earlier > 0 && h("p.remark", {}, `Activity has ${earlier} more.`));
}
