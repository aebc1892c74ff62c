// The map of numbers: a row for each checkout that has ports, and a cell for each role.

/** @import { Place, Port, Scene, View } from "../types.js" */
import { h } from "../dom.js";
import { isNarrowed, shownPorts } from "../model/filters.js";
import { byProject } from "../model/index.js";
import { card, placeName, portButton, roving, showMore } from "../parts.js";
import { abbreviate, count, dotted, inWords, processName, purpose } from "../words.js";
import { attention } from "./attention.js";
import { welcome } from "./welcome.js";

/** How many of a project's checkouts, or of a row's loose ports, make a page. */
const PAGE = 50;

/** @type {View} */
export const map = {
  count(scene) {
    const { places, loose } = select(scene);
    return places.length + loose.length;
  },
  draw(scene) {
    const { model, pages } = scene;
    const { shown, places, loose } = select(scene);
    const roles = Object.entries(model.settings.policy.roles).toSorted((a, b) => a[1] - b[1]).map(([it]) => it);
    const ofProject = Map.groupBy(loose.filter((it) => !it.stack), (it) => it.project);
    const stacks = Map.groupBy(loose.filter((it) => it.stack), (it) => it.stack ?? "");
    const others = ofProject.get(null);
    const cards = byProject(model, places).map(({ name, project, places: rows }) => {
      const wide = ofProject.get(name);
      if (isNarrowed(scene) && rows.length === 0 && !wide) return null;
      const block = project?.block ? `${project.block}–${project.block + 999}` : "scattered ports";
      return roving(card(name, dotted(project ? block : "not registered", project?.path && abbreviate(project.path, model)),
        rows.length > 0 && headings(rows.length, roles),
        rows.slice(0, PAGE * pages).map((place) => row(scene, place, shown, roles)),
        showMore(rows.length - PAGE * pages),
        wide && looseRow(scene, "project-wide", wide),
        rows.length === 0 && !wide &&
          h("p.quiet", {}, "No checkout has ports yet. ", h("code", {}, "berth env"), " in one gives it some."),
      ));
    });
    return h("div.stack.map", {},
      attention(scene),
      !isNarrowed(scene) && welcome(model),
      cards,
      stacks.size > 0 && roving(card("Shared", "one stack for every project",
        [...stacks].flatMap(([name, ports]) => looseRow(scene, name, ports)))),
      others && roving(card("Other ports", "outside every project's ports", looseRow(scene, null, others))),
    );
  },
};

/**
 * The ports that pass, the checkouts that get a row, and the ports that are in no row.
 * @param {Scene} scene
 */
function select(scene) {
  const { model, route, matches } = scene;
  const shown = new Set(shownPorts(scene));
  const places = model.places.filter((it) => {
    return it.status && ((!route.filter && matches(it)) || it.ports.some((port) => shown.has(port)));
  });
  const bySlot = places.toSorted((a, b) => (a.slot ?? 100) - (b.slot ?? 100));
  return { shown, places: bySlot, loose: [...shown].filter((it) => !it.home) };
}

/**
 * @param {number} rows
 * @param {string[]} roles
 */
function headings(rows, roles) {
  return h("div.row.columns", { "aria-hidden": "true" },
    h("span", {}, count(rows, "checkout")),
    h("div.cells", {}, roles.map((role) => h("span", {}, role))),
  );
}

/**
 * @param {Scene} scene
 * @param {Place} place
 * @param {Set<Port>} shown
 * @param {string[]} roles
 */
function row(scene, place, shown, roles) {
  const isWhole = !scene.route.filter && scene.matches(place);
  const numbers = new Map(place.roles.map(({ role, port }) => [role, port]));
  const unplaced = new Map(place.ports.filter((it) => isWhole || shown.has(it)).map((it) => [it.port, it]));
  const cells = roles.map((role) => {
    const port = numbers.get(role);
    if (port === undefined || !(unplaced.delete(port) || isWhole)) return h("span.gap");
    const cell = portButton(scene, port, role);
    cell.ariaLabel = `${port} ${role}, ${inWords(cell.dataset.state ?? "")}, ${place.name}`;
    return cell;
  });
  return h("div.row", { "data-row": true, "data-key": place.key },
    h("div.label", { title: abbreviate(place.root, scene.model) },
      h("span.slot", { title: place.slot === null ? "Its ports are scattered" : `Worktree ${place.slot}` }, place.slot ?? "+"),
      placeName(scene, place),
    ),
    h("div.cells", {}, cells),
    unplaced.size > 0 && chips(scene, [...unplaced.values()]),
  );
}

/**
 * @param {Scene} scene
 * @param {string | null} label
 * @param {Port[]} ports
 */
function looseRow(scene, label, ports) {
  const most = PAGE * scene.pages;
  const name = label && h("div.label.loose", {}, label);
  const line = h("div.row", { "data-row": true, "data-key": label }, name, chips(scene, ports.slice(0, most)));
  return [line, showMore(ports.length - most)];
}

/**
 * @param {Scene} scene
 * @param {Port[]} ports
 */
function chips(scene, ports) {
  return h("div.chips", {}, ports.map((it) => {
    return portButton(scene, it.port, it.role ?? dotted(purpose(it), it.live && processName(it.live)));
  }));
}
