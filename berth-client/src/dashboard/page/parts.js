// The pieces that views share. `data-port` opens a drawer and `data-copy` copies: see main.js.

/** @import { Child } from "./dom.js" */
/** @import { PortRecord, Scene, State } from "./types.js" */
import { h } from "./dom.js";
import { MEANINGS, age, dotted, holders, place, processName } from "./words.js";

/**
 * A state's shape and name.
 * @param {State} state
 */
export function badge(state) {
  return h("span.badge.shape", { "data-state": state, title: MEANINGS[state] }, state);
}

/**
 * A port as a button, in its state's shape and colour.
 * @param {Scene} scene
 * @param {number} port
 * @param {Child} [label]
 */
export function portButton({ model, route }, port, label) {
  const record = model.records.get(port);
  const state = record?.state ?? "free";
  const about = record && dotted(place(record, model), ...holders(record).map(processName));
  const attributes = {
    "data-port": port,
    "data-state": state,
    "data-attention": record?.attention,
    "aria-current": route.port === port,
    title: dotted(state, about),
  };
  return h("button.port.shape", attributes, port, label && h("small", {}, label));
}

/**
 * @param {Scene} scene
 * @param {PortRecord[]} records
 * @param {(record: PortRecord) => Child} label
 */
export function portList(scene, records, label) {
  return h("div.chips", {}, records.map((it) => portButton(scene, it.port, label(it))));
}

/** @param {string} text */
export function command(text) {
  const copy = h("button", { "data-copy": text, "aria-label": `Copy ${text}` }, "Copy");
  return h("div.command", {}, h("code", {}, text), copy);
}

/** @param {string} time */
export function ago(time) {
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, age(time));
}

/**
 * A list of names and values, without those that have no value.
 * @param {[Child, Child][]} entries
 */
export function facts(entries) {
  const known = entries.filter(([, value]) => value || value === 0);
  return h("dl.facts", {}, known.flatMap(([name, it]) => [h("dt", {}, name), h("dd", {}, it)]));
}

/**
 * @param {Child} title
 * @param {Child} remark
 * @param {(Child | Child[])[]} body
 */
export function card(title, remark, ...body) {
  const heading = h("header", {}, h("h2", {}, title), remark && h("span.remark", {}, remark));
  return h("section.card", { "data-roving": true }, heading, ...body);
}

/**
 * @param {string} title
 * @param {string} text
 * @param {Child[]} more
 */
export function emptyState(title, text, ...more) {
  return h("section.card.empty", {}, h("h2", {}, title), h("p", {}, text), more);
}

/** @param {Scene} scene */
export function isNarrowed({ route }) {
  return route.query.trim() !== "" || route.filter !== null;
}

export function noMatch() {
  return emptyState(
    "Nothing matches",
    "Search by port, project, branch, role, process, agent or note. Enter on a number opens that port, even a free one.",
    h("button.plain", { "data-action": "clear" }, "Clear the search"),
  );
}

/**
 * The button under a list that was cut short.
 * @param {number} hidden
 */
export function showMore(hidden) {
  const label = `Show more (${hidden.toLocaleString("en")} left)`;
  return hidden > 0 && h("button.more", { "data-action": "more" }, label);
}
