// Agent sessions, each with its ports.

/** @import { Scene, Session } from "../types.js" */
import { h } from "../dom.js";
import { matcher } from "../model.js";
import { card, command, emptyState, facts, noMatch, portButton } from "../parts.js";
import { abbreviate, holders, place, processName } from "../words.js";

/** @param {Scene} scene */
export function sessionsView(scene) {
  const { model, route } = scene;
  if (model.report.sessions.length === 0) {
    return emptyState(
      "No agent sessions",
      "An agent appears here once it claims a port or starts a server. With the hooks, it appears as it starts.",
      command("berth hooks install"),
    );
  }
  const matches = matcher(route.query);
  const sessions = model.report.sessions.filter((it) => {
    const ports = portsOf(it).map((port) => model.texts.get(port));
    return matches([it.tool, it.id, it.pid, it.project, abbreviate(it.cwd, model), ports].join(" "));
  });
  if (sessions.length === 0) return noMatch();
  const livingFirst = sessions.toSorted((a, b) => +b.alive - +a.alive);
  return h("div.cards", {}, livingFirst.map((session) => sessionCard(scene, session)));
}

/** @param {Session} session */
function portsOf({ leases, listening }) {
  return [...new Set([...leases, ...listening])].toSorted((a, b) => a - b);
}

/**
 * @param {Scene} scene
 * @param {Session} session
 */
function sessionCard(scene, session) {
  const { model } = scene;
  const [state, word] = session.alive ? ["ok", "running"] : ["stale", "ended"];
  const rows = portsOf(session).map((port) => {
    const record = model.records.get(port);
    const own = record && holders(record).find((it) => it.sessionId === session.id);
    const isListening = session.listening.includes(port);
    return h("div.held", { "data-row": true },
      portButton(scene, port),
      h("span.where", {}, record && place(record, model)),
      h("span.remark", {}, isListening ? own && processName(own) : "leased"),
    );
  });
  return card(session.tool, h("span.badge.shape", { "data-state": state }, word),
    facts([
      ["Session", session.id && h("code", {}, session.id)],
      ["Directory", abbreviate(session.cwd, model)],
      ["Process", session.pid],
    ]),
    rows.length > 0 ? rows : h("p.quiet", {}, "It holds no ports."),
  );
}
