// Where the usual numbers lead, as the daemon tells it, and how to change that.

/** @import { Model, MovedNumber, Place, Port, Routing, Scene } from "../types.js" */
import { h } from "../dom.js";
import { command, openLink, placeName, portButton, prose, tag } from "../parts.js";
import { abbreviate, nameFrom, typed } from "../words.js";

/** How many of a number's checkouts its drawer lists. */
const MOST_ROUTES = 10;

/**
 * @param {string} root
 * @param {Model} model
 */
export function focusCommand(root, model) {
  return `berth focus ${typed(root, model)}`;
}

/**
 * A line for each place where a browser ends up on an isolated project's numbers.
 * @param {Scene} scene
 * @param {Routing} routing
 * @param {boolean} [offersAdvice] A checkout's drawer has a command of its own.
 */
export function focusLines(scene, { project, focus, suspended, numbers }, offersAdvice = true) {
  const { model } = scene;
  const served = numbers.filter((it) => it.routes.length > 0);
  if (suspended) {
    return h("div.focus", {}, h("span", {}, prose("The hardcoded ports lead nowhere, until `berth focus` in a checkout.")));
  }
  if (served.length === 0) return h("div.focus", {}, "No server is on a hardcoded port.");
  const groups = Map.groupBy(served, ({ heldBy, leadsTo }) => `${heldBy} ${leadsTo?.checkout} ${!leadsTo?.port}`);
  const lines = [...groups.values()].map((group) => {
    const chips = group.map(({ number, role, leadsTo }) => {
      const port = model.ports.get(number);
      const url = leadsTo?.port && port?.url;
      return h("span.joined", { "data-state": port?.state }, portButton(scene, number, role), url && openLink(url));
    });
    const [first] = group;
    const isAstray = first && !first.heldBy && !(first.leadsTo?.port && first.leadsTo.project === project);
    const roots = (isAstray ? first.routes : []).map((it) => it.checkout).filter((it) => model.byRoot.get(it)?.removed === false);
    const advised = offersAdvice && (roots.find((it) => it === focus) ?? roots[0]);
    return h("div", { "data-row": true },
      chips,
      first && h("span", {}, ending(first, group.length > 1 ? "lead" : "leads", project, model)),
      advised && command(focusCommand(advised, model)),
    );
  });
  return h("div.focus", {}, lines);
}

/**
 * @param {MovedNumber} number
 * @param {string} verb
 * @param {string} project
 * @param {Model} model
 */
function ending({ heldBy, leadsTo }, verb, project, model) {
  if (heldBy) return [`held by ${heldBy}`];
  if (!leadsTo) return [`${verb} nowhere`];
  const place = model.byRoot.get(leadsTo.checkout);
  const name = h("b", {}, place ? nameFrom(place, project) : abbreviate(leadsTo.checkout, model));
  return leadsTo.port ? [`${verb} to `, name] : [`${verb} nowhere: `, name, " is in focus, and has no server there"];
}

/**
 * The checkouts that serve a number, starting with the one that browsers reach.
 * @param {Scene} scene
 * @param {Port} port
 */
export function routeList(scene, { routes, switchboard }) {
  const { model } = scene;
  const shown = routes.toSorted((a, b) => +b.focus - +a.focus).slice(0, MOST_ROUTES);
  const items = shown.map(({ port, checkout, focus }) => {
    /** @type {Place | undefined} */
    const place = model.ports.get(port)?.home ?? model.byRoot.get(checkout);
    // Each project has a focus, but only one checkout has this number.
    const name = place ? [h("span", {}, `${place.group} ·`), placeName(scene, { ...place, inFocus: false })] : checkout;
    return h("div.route", { "data-key": port },
      portButton(scene, port),
      name,
      switchboard && focus && tag("in focus"),
      !focus && !place?.removed && command(focusCommand(checkout, model)),
    );
  });
  const others = routes.length - shown.length;
  return [...items, others > 0 && h("p.remark", {}, `${others} more serve it. Each checkout's drawer has its command.`)];
}
