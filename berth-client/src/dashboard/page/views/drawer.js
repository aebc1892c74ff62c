// One port: what to do about it, the evidence, who holds it, and its history.

/** @import { Child } from "../dom.js" */
/** @import { Detail, Holder, Lease, Model, PortRecord } from "../types.js" */
import { h } from "../dom.js";
import { ago, badge, command, facts } from "../parts.js";
import { MEANINGS, abbreviate, brief, holders, place, processName } from "../words.js";
import { timeline } from "./activity.js";
import { prose } from "./frame.js";

/**
 * @param {Model} model
 * @param {number} port
 * @param {Detail | null} detail Null until it has been read.
 */
export function drawerView(model, port, detail) {
  const record = model.records.get(port) ?? detail?.record;
  const heading = h("header", {},
    h("h2", { id: "drawer-title" }, port),
    record && badge(record.state),
    h("button.icon", { "data-action": "close", "aria-label": "Close", title: "Close (Esc)" }, "×"),
    record && h("p.where", {}, place(record, model)),
  );
  if (!record) return [heading];
  const events = detail?.history ?? [];
  const evidence = record.evidence.map((line) => h("li", {}, brief(line)));
  const body = h("div.body", {},
    advice(record),
    section("Evidence", h("ul.evidence", {}, evidence)),
    holders(record).map((holder) => section("Listener", holderFacts(holder, model))),
    record.lease && section("Lease", leaseFacts(record.lease)),
    detail && section("History",
      events.length > 0 ? timeline(events, { withPorts: false }) : h("p.remark", {}, "Nothing is on record."),
    ),
  );
  return [heading, body];
}

/**
 * @param {string} title
 * @param {Child} content
 */
function section(title, content) {
  return h("section", {}, h("h3", {}, title), content);
}

/** @param {PortRecord} record */
function advice({ port, state, advisory, url, live }) {
  return h("section.advice", { "data-state": state },
    h("strong", {}, MEANINGS[state]),
    advisory && h("p", {}, prose(brief(advisory.text))),
    command(advisory?.command ?? `berth who ${port}`),
    live && url && h("a", { href: url, target: "_blank", rel: "noreferrer" }, `Open ${url} ↗`),
  );
}

/**
 * @param {Holder} holder
 * @param {Model} model
 */
function holderFacts(holder, model) {
  return facts([
    [holder.container ? "Container" : "Process", processName(holder)],
    ["Pid", holder.pid],
    ["Addresses", holder.addresses.join(", ")],
    ["Directory", abbreviate(holder.cwd, model)],
    ["Started by", holder.tool],
    ["Session", holder.sessionId && h("code", {}, holder.sessionId)],
  ]);
}

/** @param {Lease} lease */
function leaseFacts({ owner, created, expires, note }) {
  return facts([
    ["Owner", owner.tool],
    ["Session", owner.session_id && h("code", {}, owner.session_id)],
    ["Claimed", ago(created)],
    ["Expiry", expires && ago(expires)],
    ["Note", note],
  ]);
}
