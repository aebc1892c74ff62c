// Every port, as a table to search and sort.

/** @import { Model, PortRecord, Scene } from "../types.js" */
import { h } from "../dom.js";
import { urgency } from "../model.js";
import { badge, emptyState, isNarrowed, noMatch, showMore } from "../parts.js";
import { abbreviate, brief, capitalised, holders, ownerOf, place, processName } from "../words.js";

/**
 * The columns, each with what it sorts by.
 * @type {Record<string, (record: PortRecord, model: Model) => string | number>}
 */
const COLUMNS = {
  port: (record) => record.port,
  state: urgency,
  place,
  listener: (record) => holders(record).map(processName).join(),
  owner: (record) => Object.values(ownerOf(record) ?? {}).join(),
  details,
};

const collator = new Intl.Collator("en", { numeric: true });

/**
 * @param {PortRecord} record
 * @param {Model} model
 */
function details(record, model) {
  return record.lease?.note ?? abbreviate(record.live?.cwd, model) ?? "";
}

/** @param {Scene} scene */
export function portsView(scene) {
  const { model, route, shown, limit } = scene;
  if (shown.length === 0) {
    if (isNarrowed(scene)) return noMatch();
    return emptyState("No ports in use", "A port appears here once it is leased or something listens on it.");
  }
  const isDescending = route.sort.startsWith("-");
  const column = route.sort.replace("-", "") || "port";
  const keyed = shown.map((record) => ({ record, key: `${COLUMNS[column]?.(record, model)}` }));
  const direction = isDescending ? -1 : 1;
  keyed.sort((a, b) => +!a.key - +!b.key || direction * collator.compare(a.key, b.key));
  const headings = Object.keys(COLUMNS).map((name) => {
    const order = name === column && (isDescending ? "descending" : "ascending");
    const next = order === "ascending" ? `-${name}` : name;
    return h("th", { "aria-sort": order }, h("button", { "data-sort": next }, capitalised(name)));
  });
  return h("section.card", { "data-roving": true },
    h("table.ports", {},
      h("thead", {}, h("tr", {}, headings)),
      h("tbody", {}, keyed.slice(0, limit).map(({ record }) => row(scene, record))),
    ),
    showMore(shown.length - limit),
  );
}

/**
 * @param {Scene} scene
 * @param {PortRecord} record
 */
function row({ model, route }, record) {
  const { port } = record;
  const owner = ownerOf(record);
  const listeners = holders(record).map((it) => {
    return h("span.holder", {}, processName(it), h("small", {}, it.container ? "container" : it.pid));
  });
  return h("tr", { "data-row": true, "data-port": port, "aria-current": route.port === port },
    h("td", {}, h("button.number", { "data-port": port }, port)),
    h("td", {}, badge(record.state)),
    h("td", {}, place(record, model)),
    h("td", {}, listeners),
    h("td", {}, owner?.tool, owner?.session && h("small", {}, brief(owner.session))),
    h("td.remark", { title: details(record, model) }, details(record, model)),
  );
}
