// Every port, as a table to search and sort.

/** @import { Model, Port, Scene, View } from "../types.js" */
import { h } from "../dom.js";
import { shownPorts, urgency } from "../model/filters.js";
import { collator } from "../model/index.js";
import { badge, emptyState, roving, showMore, tag } from "../parts.js";
import { belonging, lessee, marksOf, ownerName, processName, standing, whereabouts } from "../words.js";

const PAGE = 100;

/**
 * Each column's heading, and what it sorts by. A listener and a lease may be different parties', so
 * each has a column with its own owner.
 * @type {Record<string, [string, (port: Port, model: Model) => string | number | null]>}
 */
const COLUMNS = {
  port: ["Port", (port) => port.port],
  state: ["State", urgency],
  place: ["Belongs to", belonging],
  listener: ["Listener", (port) => port.live && processName(port.live)],
  lease: ["Claimed by", (port, model) => port.lease && lessee(port.lease, model)],
};

/** @type {View} */
export const ports = {
  count: (scene) => shownPorts(scene).length,
  draw(scene) {
    const { model, route, pages } = scene;
    if (model.ports.size === 0) {
      return emptyState("No ports in use", "A port appears here once it is claimed or something listens on it.");
    }
    const isDescending = route.sort.startsWith("-");
    const column = Object.keys(COLUMNS).find((it) => it === route.sort.replace("-", "")) ?? "port";
    const keyed = shownPorts(scene).map((port) => ({ port, key: `${COLUMNS[column]?.[1](port, model) ?? ""}` }));
    keyed.sort((a, b) => +!a.key - +!b.key || (isDescending ? -1 : 1) * collator.compare(a.key, b.key));
    const headings = Object.entries(COLUMNS).map(([name, [label]]) => {
      const order = name === column && (isDescending ? "descending" : "ascending");
      return h("th", { "aria-sort": order }, h("button", { "data-sort": order === "ascending" ? `-${name}` : name }, label));
    });
    return roving(h("section.card", {},
      h("table.ports", {},
        h("thead", {}, h("tr", {}, headings)),
        h("tbody", {}, keyed.slice(0, PAGE * pages).map(({ port }) => row(scene, port))),
      ),
      showMore(keyed.length - PAGE * pages),
    ));
  },
};

/**
 * @param {Scene} scene
 * @param {Port} port
 */
function row({ model, route }, port) {
  const { lease } = port;
  const listeners = port.servers.map((server) => {
    const { holder, place } = server;
    const where = (!place || place !== port.home) && whereabouts(server, model);
    return h("div.holder", {},
      h("span.named", {},
        processName(holder),
        holder.tool && h("small", {}, ownerName(holder.tool, holder.sessionId, model)),
        marksOf(server).map(tag),
      ),
      where && h("small", {}, `in ${where}`),
    );
  });
  return h("tr", { "data-row": true, "data-port": port.port, "aria-current": route.port === port.port },
    h("td", {}, h("button.number", { "data-port": port.port }, port.port)),
    h("td", {}, badge(standing(port))),
    h("td", {}, belonging(port), port.movedFrom && h("small", {}, ` for\u00a0${port.movedFrom}`)),
    h("td", {}, listeners),
    h("td.lease", {}, lease && h("div.holder", {}, h("span", {}, lessee(lease, model)), lease.note && h("small", {}, lease.note))),
  );
}
