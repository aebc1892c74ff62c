// One port in the drawer: what to do about it, who holds it, the evidence and its history.

/** @import { Lease, Port, Scene, Server } from "../types.js" */
import { h } from "../dom.js";
import { ago, command, facts, openLink, placeName, prose, section } from "../parts.js";
import {
  abbreviate, count, dotted, lessee, ownerName, processName, retold, standing, urlOf, verdict,
} from "../words.js";
import { timeline } from "./activity.js";
import { routeList } from "./routing.js";

/**
 * @param {Scene} scene
 * @param {Port} port
 */
export function portSections(scene, port) {
  return [
    advice(scene, port),
    port.routes.length > 0 && section("Routes", routeList(scene, port)),
    ...port.servers.map((server) => section("Listener", serverFacts(scene, server))),
    port.lease && section("Claim", leaseFacts(scene, port.lease)),
    section("Evidence", h("ul.evidence", {}, port.evidence.map((line) => h("li", {}, retold(line, scene.model))))),
    section("History", timeline(scene, (entry) => entry.port === port.port)),
  ];
}

/**
 * @param {Scene} scene
 * @param {Port} port
 */
function advice({ model }, port) {
  const { advisory } = port;
  return h("section.advice", { "data-state": standing(port) },
    h("strong", {}, verdict(port)),
    advisory && h("p", {}, prose(retold(advisory.text, model))),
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
  const fate = dotted(agent?.liveness === "ended" && "ended", holder.leftBehind && "left behind");
  return facts([
    ["Open", url && openLink(url, url)],
    [holder.container ? "Container" : "Process", dotted(processName(holder), holder.pid !== null && `pid ${holder.pid}`)],
    ["Compose", container && dotted(container.project, container.service)],
    ["Health", container && (container.paused ? "paused" : (container.health ?? "it has no health check"))],
    ["Project", place?.group],
    ["Runs in", place && placeName(scene, place)],
    ["Directory", holder.cwd && abbreviate(holder.cwd, scene.model)],
    ["Addresses", holder.addresses.join(", ")],
    ["Stands for", movedFrom],
    ["Started", started && ago(started)],
    [holder.adopted ? "Adopted by" : "Started by", starter && dotted(starter, fate)],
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
