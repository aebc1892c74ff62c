// The pieces that views share. input.js gives `data-port`, `data-checkout` and `data-copy` their effect.

/** @import { Child } from "./dom.js" */
/** @import { Agent, Command, Place, Scene, Server, Standing, State } from "./types.js" */
import { h } from "./dom.js";
import { age, belonging, brief, dotted, inWords, marksOf, meaning, ownerName, placeMarks, processName, purpose, standing, urlOf } from "./words.js";

/**
 * A state's shape and name.
 * @param {Standing} state
 */
export function badge(state) {
  return h("span.badge.shape", { "data-state": state, title: meaning(state) }, inWords(state));
}

/**
 * A port as a button, in its state's shape and colour.
 * @param {Scene} scene
 * @param {number} number
 * @param {Child} [label]
 */
export function portButton({ model, route }, number, label) {
  const port = model.ports.get(number);
  const state = port ? standing(port) : "free";
  const attributes = {
    "data-port": number,
    "data-state": state,
    "data-attention": port?.attention,
    "aria-current": route.port === number,
    title: dotted(inWords(state), port && belonging(port)),
  };
  return h("button.port.shape", attributes, number, label && [" ", h("small", {}, label)]);
}

/**
 * A checkout's name, which is never cut short, and what is special about it.
 * @param {Scene} scene
 * @param {Place} place
 */
export function placeName({ route }, place) {
  const attributes = { "data-checkout": place.key, "aria-current": route.checkout === place.key };
  return h("span.named", {}, h("button.name", attributes, place.name), placeMarks(place).map(tag));
}

/** @param {string} text */
export function tag(text) {
  return h("span.tag", { "data-tag": text }, text);
}

/**
 * @param {string} url
 * @param {Child} [text] An arrow alone, if there is none.
 */
export function openLink(url, text) {
  const attributes = { href: url, target: "_blank", rel: "noreferrer", "data-key": url };
  const arrow = h("span", { "aria-hidden": "true" }, "↗");
  if (text) return h("a", attributes, text, "\u00a0", arrow);
  return h("a.open", { ...attributes, "aria-label": `Open ${url}`, title: `Open ${url}` }, arrow);
}

/**
 * A server: its port, its name, and a link to it.
 * @param {Scene} scene
 * @param {Server} server
 */
export function serverChip(scene, server) {
  const { port, holder, place } = server;
  // On a neighbour's port, the role is the neighbour's too.
  const role = !port.home || port.home === place ? (port.movedFrom && !port.role ? `for ${port.movedFrom}` : purpose(port)) : null;
  const url = urlOf(server);
  return h("span.server", { "data-key": port.port, "data-state": standing(port) },
    h("span.joined", {}, portButton(scene, port.port, dotted(role, processName(holder))), url && openLink(url)),
    marksOf(server).map(tag),
  );
}

/**
 * A command that has no port, and whose it is.
 * @param {Scene} scene
 * @param {Command} worker
 */
export function workerChip({ model }, { name, pid, owner, leftBehind }) {
  return h("span.server", { "data-key": `pid ${pid}` },
    h("span.worker.shape", { "data-state": leftBehind ? "left behind" : "ok" },
      name, " ", h("small", {}, ownerName(owner.tool, owner.session_id, model)),
    ),
    leftBehind && tag("left behind"),
  );
}

/** @type {Record<Agent["liveness"], State>} */
export const LIVENESS_SHAPES = { running: "ok", ended: "stale", unknown: "unmanaged" };

/** @param {Agent} agent */
export function agentLine({ key, tool, id, liveness }) {
  const remark = liveness === "unknown" ? "may have ended" : liveness === "ended" && "ended";
  return h("span.agent.shape", { "data-key": key, "data-state": LIVENESS_SHAPES[liveness], title: liveness },
    h("span", {}, tool, " ", h("small", {}, dotted(id && brief(id), remark))),
  );
}

/**
 * Text with its `quoted commands` set as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @param {string} text */
export function command(text) {
  const copy = h("button", { "data-copy": text, "aria-label": `Copy ${text}` }, "Copy");
  return h("div.command", { "data-key": text }, h("code", {}, text), copy);
}

/** @param {string} time */
export function ago(time) {
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, age(time));
}

/**
 * A list of names and values, without those that have no value.
 * @param {[Child, Child | Child[]][]} entries
 */
export function facts(entries) {
  const known = entries.filter(([, value]) => value || value === 0);
  return h("dl.facts", {}, known.flatMap(([name, it]) => [h("dt", {}, name), h("dd", {}, it)]));
}

/**
 * @param {string} title
 * @param {Child} remark
 * @param {(Child | Child[])[]} body
 */
export function card(title, remark, ...body) {
  const heading = h("header", {}, h("h2", {}, title), remark && h("span.remark", {}, remark));
  return h("section.card", { "data-key": title }, heading, ...body);
}

/**
 * Makes a card one stop for Tab.
 * @param {HTMLElement} element
 */
export function roving(element) {
  element.toggleAttribute("data-roving");
  return element;
}

/**
 * @param {string} title
 * @param {string} text
 * @param {Child[]} more
 */
export function emptyState(title, text, ...more) {
  return h("section.card.empty", {}, h("h2", {}, title), h("p", {}, text), more);
}

/**
 * The button under a list that was cut short.
 * @param {number} hidden
 */
export function showMore(hidden) {
  const label = `Show more (${hidden.toLocaleString("en")} left)`;
  return hidden > 0 && h("button.more", { "data-action": "more" }, label);
}

/**
 * A part of the drawer.
 * @param {string} title
 * @param {(Child | Child[])[]} content
 */
export function section(title, ...content) {
  return h("section", { "data-key": title }, h("h3", {}, title), ...content);
}
