// One port in the drawer: what to do about it, who holds it, the evidence and its history.

/** @import { Lease, Port, Scene, Server } from "../types.js" */
import { h } from "../dom.js";
import { ago, command, facts, openLink, placeName, portButton, prose, section } from "../parts.js";
import {
  abbreviate, brief, count, dotted, lessee, meaning, ownerName, processName, standing, urlOf,
} from "../words.js";
import { timeline } from "./activity.js";

/**
 * @param {Scene} scene
 * @param {Port} port
 */
export function portSections(scene, port) {
  return [
    advice(port),
    port.routes.length > 0 && section("Routes", port.routes.map((route) => {
      const place = scene.model.byRoot.get(route.checkout);
      return h("div.route", { "data-key": route.port }, portButton(scene, route.port), place ? placeName(scene, place) : route.checkout);
    })),
    ...port.servers.map((server) => section("Listener", serverFacts(scene, server))),
    port.lease && section("Lease", leaseFacts(scene, port.lease)),
    section("Evidence", h("ul.evidence", {}, port.evidence.map((line) => h("li", {}, brief(line))))),
    section("History", timeline(scene, (entry) => entry.port === port.port)),
  ];
}

/** @param {Port} port */
function advice(port) {
  const { advisory } = port;
  return h("section.advice", { "data-state": standing(port) },
    h("strong", {}, meaning(standing(port))),
    advisory && h("p", {}, prose(brief(advisory.text))),
    command(advisory?.command ?? `berth who ${port.port}`),
  );
}

/**
 * @param {Scene} scene
 * @param {Server} server
 */
function serverFacts(scene, server) {
  const { holder, place, agent, port } = server;
  const url = urlOf(server);
  // The daemon says these things of a port's first listener only.
  const { container, started, command: tree, movedFrom } = port.servers.length === 1 ? port : {};
  const starter = holder.tool && ownerName(holder.tool, holder.sessionId, scene.model);
  return facts([
    ["Open", url && openLink(url, url)],
    [holder.container ? "Container" : "Process", dotted(processName(holder), holder.pid !== null && `pid ${holder.pid}`)],
    ["Compose", container && dotted(container.project, container.service)],
    ["Health", container && (container.paused ? "paused" : (container.health ?? "it has no health check"))],
    ["Runs in", place && placeName(scene, place)],
    ["Directory", holder.cwd && abbreviate(holder.cwd, scene.model)],
    ["Addresses", holder.addresses.join(", ")],
    ["Stands for", movedFrom],
    ["Started", started && ago(started)],
    ["Started by", starter && dotted(starter, agent?.liveness === "ended" && "ended")],
    ["Command", tree && dotted(count(tree.pids.length, "process", "processes"), `${Math.ceil(tree.memoryBytes / 2 ** 20)} MiB`)],
  ]);
}

/**
 * @param {Scene} scene
 * @param {Lease} lease
 */
function leaseFacts({ model }, lease) {
  return facts([
    ["Owner", lessee(lease, model)],
    ["Note", lease.note],
    ["Claimed", ago(lease.created)],
    ["Expiry", lease.expires && ago(lease.expires)],
  ]);
}
