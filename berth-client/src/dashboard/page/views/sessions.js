// Agent sessions, each with its servers and its leases.

/** @import { Agent, Scene, View } from "../types.js" */
import { h } from "../dom.js";
import {
  LIVENESS_SHAPES, card, command, emptyState, facts, placeName, portButton, serverChip, showMore, tag,
} from "../parts.js";
import { abbreviate, belonging, dotted, nameFrom, purpose, whereabouts } from "../words.js";

const PAGE = 48;

/** @type {View} */
export const sessions = {
  count: ({ model, matches }) => model.agents.filter(matches).length,
  draw(scene) {
    const { model, matches, pages } = scene;
    if (model.agents.length === 0) {
      return emptyState(
        "No agent sessions",
        "An agent appears here once it claims a port or starts a server. With the hooks, it appears as it starts.",
        command("berth hooks install"),
      );
    }
    const found = model.agents.filter(matches).toSorted((a, b) => +(a.liveness === "ended") - +(b.liveness === "ended"));
    return h("div.stack", {},
      h("div.cards", {}, found.slice(0, PAGE * pages).map((agent) => sessionCard(scene, agent))),
      showMore(found.length - PAGE * pages),
    );
  },
};

/**
 * @param {Scene} scene
 * @param {Agent} agent
 */
function sessionCard(scene, agent) {
  const { model } = scene;
  const { liveness, place } = agent;
  const servers = agent.servers.map((server) => {
    const { port } = server;
    const away = (!place || server.place !== place) && whereabouts(server, model);
    const taken = port.home && port.home !== server.place && `on a port of ${nameFrom(port.home, server.place?.group)}`;
    return held(port.port, serverChip(scene, server), dotted(away && `in ${away}`, taken));
  });
  const unused = agent.leases.filter((port) => !agent.listening.includes(port));
  const leases = unused.flatMap((number) => model.ports.get(number) ?? []).map((port) => {
    const button = portButton(scene, port.port, dotted(purpose(port), "claimed"));
    return held(port.port, button, dotted(port.home !== place && belonging(port), port.lease?.note));
  });
  const state = h("span.named", {},
    agent.servers.some((it) => it.holder.leftBehind) && tag("left behind"),
    h("span.badge.shape", { "data-state": LIVENESS_SHAPES[liveness] }, liveness),
  );
  const drawn = card(agent.tool, state,
    facts([
      ["Project", place?.group ?? agent.project],
      ["Checkout", place && placeName(scene, place)],
      ["Directory", agent.cwd && abbreviate(agent.cwd, model)],
      ["Session", agent.id && h("code", {}, agent.id)],
      ["Process", agent.pid ?? (liveness === "unknown" && "berth knows none, so it may have ended")],
    ]),
    servers.length + leases.length > 0 ? [...servers, ...leases] : h("p.quiet", {}, "It holds no ports."),
  );
  drawn.dataset.key = agent.key;
  return drawn;
}

/**
 * @param {number} port
 * @param {HTMLElement} chip
 * @param {string} remark
 */
function held(port, chip, remark) {
  return h("div.held", { "data-row": true, "data-key": port }, chip, remark && h("span.remark", {}, remark));
}
