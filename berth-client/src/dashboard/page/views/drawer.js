// The drawer, which shows one port or one checkout. It is drawn from the same overview as the view
// beside it, so the two cannot disagree.

/** @import { Scene } from "../types.js" */
import { h } from "../dom.js";
import { badge, tag } from "../parts.js";
import { belonging, placeMarks, standing } from "../words.js";
import { checkoutSections } from "./checkout.js";
import { portSections } from "./port.js";

/** @param {Scene} scene */
export function drawerView(scene) {
  const { model, route } = scene;
  if (route.port) {
    const port = model.ports.get(route.port) ?? (model.asked?.port === route.port ? model.asked : null);
    if (!port) return frame(`${route.port}`, [], "Waiting for the daemon…", []);
    return frame(`${port.port}`, [badge(standing(port))], belonging(port), portSections(scene, port));
  }
  if (route.checkout === null) return [];
  const place = model.places.find((it) => it.key === route.checkout) ?? model.byRoot.get(route.checkout);
  if (!place) return frame("No such checkout", [], "It has been removed or moved.", []);
  return frame(place.name, placeMarks(place).map(tag), place.group, checkoutSections(scene, place));
}

/**
 * @param {string} title
 * @param {HTMLElement[]} marks
 * @param {string} where
 * @param {import("../dom.js").Child[]} sections
 */
function frame(title, marks, where, sections) {
  return [
    h("div.heading", {},
      h("div.named", {}, h("h2", { id: "drawer-title" }, title), marks),
      h("button.icon", { "data-action": "close", "aria-label": "Close", title: "Close (Esc)" }, "×"),
      where && h("p.where", {}, where),
    ),
    h("div.body", {}, sections),
  ];
}
