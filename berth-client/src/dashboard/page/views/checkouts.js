// Each checkout by its branch, with the servers that run there, its agents and its problems.

/** @import { Place, Port, Routing, Scene, View } from "../types.js" */
import { h } from "../dom.js";
import { isNarrowed, shownPlaces, shownPorts } from "../model/filters.js";
import { byProject, problemsOf } from "../model/index.js";
import {
  agentLine, card, command, emptyState, openLink, placeName, portButton, prose, serverChip, showMore,
} from "../parts.js";
import { abbreviate, complaint, count, dotted, purpose, standing } from "../words.js";
import { attention } from "./attention.js";

/** How many of a project's checkouts, or of the servers outside any, make a page. */
const PAGE = 50;
/** A page of checkouts also ends once it has this many servers, since each key redraws them all. */
const PAGE_SERVERS = 100;

/** @type {View} */
export const checkouts = {
  count: (scene) => shownPlaces(scene).length + (isNarrowed(scene) ? elsewhere(scene).length : 0),
  draw(scene) {
    const { model, pages } = scene;
    const groups = byProject(model, shownPlaces(scene)).filter((it) => it.places.length > 0 || !isNarrowed(scene));
    const cards = groups.map(({ name, project, places }) => {
      const running = places.filter((it) => it.servers.length > 0).length;
      const routing = model.routing.find((it) => it.project === name);
      const shown = firstPages(places, pages);
      return card(name, dotted(count(places.length, "checkout"), `${running} running`, !project && "not registered"),
        routing && focusLine(scene, routing),
        h("ul.checkouts", {}, shown.map((place) => row(scene, place))),
        showMore(places.length - shown.length),
      );
    });
    const outside = Map.groupBy(elsewhere(scene), (it) => (it.port.stack ? "Shared stacks" : "Outside any checkout"));
    return h("div.stack", {},
      attention(scene),
      model.settings.projects.length === 0 && !isNarrowed(scene) && welcome(),
      cards,
      [...outside].map(([title, servers]) => card(title, count(servers.length, "server"),
        h("div.chips.padded", { "data-row": true }, servers.slice(0, PAGE * pages).map((it) => serverChip(scene, it))),
        showMore(servers.length - PAGE * pages),
      )),
    );
  },
};

/**
 * @param {Place[]} places
 * @param {number} pages
 */
function firstPages(places, pages) {
  let servers = 0;
  return places.slice(0, PAGE * pages).filter((place) => {
    const hasRoom = servers < PAGE_SERVERS * pages;
    servers += place.servers.length;
    return hasRoom;
  });
}

/**
 * The servers that serve no one checkout. The switchboard is shown as the focus instead.
 * @param {Scene} scene
 */
function elsewhere(scene) {
  return shownPorts(scene).flatMap((port) => (port.switchboard ? [] : port.servers)).filter((it) => !it.place);
}

/**
 * @param {Scene} scene
 * @param {Place} place
 */
function row(scene, place) {
  const claimed = place.ports.filter((port) => port.lease && port.servers.length === 0);
  const chips = [
    ...place.servers.map((server) => serverChip(scene, server)),
    ...claimed.map((port) => portButton(scene, port.port, dotted(purpose(port), "claimed"))),
  ];
  const problems = problemsOf(place).map((port) => problem(scene, place, port));
  return h("li.checkout", { "data-key": place.key, "data-row": true, "data-quiet": place.servers.length === 0 },
    h("div.title", { title: abbreviate(place.root, scene.model) }, placeName(scene, place)),
    h("div.running", {}, chips.length > 0 ? h("div.chips", {}, chips) : h("span.none", {}, "No servers"), problems),
    h("div.agents", {}, place.agents.map(agentLine)),
  );
}

/**
 * @param {Scene} scene
 * @param {Place} place
 * @param {Port} port
 */
export function problem({ model }, place, port) {
  return h("button.problem", { "data-port": port.port, "data-state": standing(port) },
    h("b", {}, `${port.port} ${standing(port)}`), " ", complaint(port, model, place),
  );
}

/**
 * Where a browser ends up on each of an isolated project's usual numbers.
 * @param {Scene} scene
 * @param {Routing} routing
 */
function focusLine(scene, { suspended, numbers }) {
  const served = numbers.filter((it) => it.routes.length > 0);
  if (suspended) {
    return h("p.focus", {}, h("span", {}, prose("The usual ports lead nowhere, until `berth focus` in a checkout.")));
  }
  if (served.length === 0) return h("p.focus", {}, "It is isolated, and no server is on a moved port.");
  const leads = Map.groupBy(served, ({ heldBy, switchboard, routes }) => {
    const root = switchboard && routes.find((route) => route.focus)?.checkout;
    if (heldBy) return `held by ${heldBy}`;
    return root ? (scene.model.byRoot.get(root) ?? `leads to ${root}`) : "not served by the checkout in focus";
  });
  const lines = [...leads].map(([end, group]) => {
    const chips = group.map(({ number }) => {
      const port = scene.model.ports.get(number);
      const url = typeof end !== "string" && port?.url;
      return h("span.joined", { "data-state": port?.state }, portButton(scene, number, port?.role), url && openLink(url));
    });
    const verb = group.length > 1 ? "lead to " : "leads to ";
    return h("span", { "data-row": true }, chips, h("span", {}, typeof end === "string" ? end : [verb, h("b", {}, end.name)]));
  });
  return h("p.focus", {}, lines);
}

export function welcome() {
  /** @type {[string, string][]} */
  const steps = [
    ["In a repository, register it", "berth project add"],
    ["Start a server on that checkout's own port", "berth run -- npm run dev"],
    ["Let your agents learn their ports", "berth hooks install"],
  ];
  return emptyState(
    "No projects yet",
    "Each project gets a thousand ports, and each of its worktrees a hundred. They appear here as you go.",
    h("ol.steps", {}, steps.map(([text, line]) => h("li", {}, text, command(line)))),
  );
}
