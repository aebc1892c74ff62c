// Each checkout by its branch, with the servers that run there, its agents and its problems.

/** @import { Place, Port, Scene, View } from "../types.js" */
import { h } from "../dom.js";
import { isNarrowed, shownPlaces, shownPorts } from "../model/filters.js";
import { byProject, isRunning, problemsOf, workersOf } from "../model/index.js";
import { agentLine, card, placeName, portButton, serverChip, showMore, tag, workerChip } from "../parts.js";
import { abbreviate, complaint, count, dataMark, dotted, inWords, purpose, standing } from "../words.js";
import { attention } from "./attention.js";
import { focusLines } from "./routing.js";
import { welcome } from "./welcome.js";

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
      const running = places.filter(isRunning).length;
      const routing = model.routing.find((it) => it.project === name);
      const shown = firstPages(places, pages);
      return card(name, dotted(count(places.length, "checkout"), `${running} running`, !project && "not registered"),
        routing && focusLines(scene, routing),
        h("ul.checkouts", {}, shown.map((place) => row(scene, place))),
        showMore(places.length - shown.length),
      );
    });
    const outside = Map.groupBy(elsewhere(scene), (it) => (it.port.stack ? "Shared stacks" : "Outside any checkout"));
    return h("div.stack", {},
      attention(scene),
      !isNarrowed(scene) && welcome(model),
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
    ...workersOf(place).map((worker) => workerChip(scene, worker)),
    ...claimed.map((port) => portButton(scene, port.port, dotted(purpose(port), "claimed"))),
  ];
  const problems = problemsOf(place).map((port) => problem(scene, place, port));
  const data = dataMark(place);
  return h("li.checkout", { "data-key": place.key, "data-row": true, "data-quiet": !isRunning(place) },
    h("div.title", { title: abbreviate(place.root, scene.model) }, placeName(scene, place), data && tag(data)),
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
    h("b", {}, `${port.port} ${inWords(standing(port))}`), " ", complaint(port, model, place),
  );
}
