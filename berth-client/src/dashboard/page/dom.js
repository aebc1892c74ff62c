// Building and updating elements. Strings only ever become text nodes, never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @param {string} selector A tag and its classes, such as `span.tag.warn`.
 * @param {Attributes} [attributes] Those that are false or null are left out.
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElement}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (isPresent(child) && child !== "") element.append(child instanceof Node ? child : `${child}`);
  }
  return element;
}

/** @param {unknown} value */
function isPresent(value) {
  return value !== false && value !== null && value !== undefined;
}

/**
 * What makes two nodes of successive drawings the same one. Nodes that agree in it pair up in order.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const key = node.getAttribute("data-key") ?? node.getAttribute("data-port");
  return `${node.nodeName}.${node.className} ${key}`;
}

/**
 * Gives `parent` these children while touching only what differs, so that an update leaves the
 * focus, the scroll position and selected text alone.
 * @param {Node} parent
 * @param {Node[]} children
 */
export function patch(parent, children) {
  const unpaired = Map.groupBy(parent.childNodes, identity);
  const kept = children.map((next) => {
    const old = unpaired.get(identity(next))?.shift();
    if (old && !old.isEqualNode(next)) patchNode(old, next);
    return old ?? next;
  });
  for (const surplus of [...unpaired.values()].flat()) surplus.remove();
  let ahead = parent.firstChild;
  for (const node of kept) {
    if (node === ahead) ahead = ahead.nextSibling;
    else parent.insertBefore(node, ahead);
  }
}

/**
 * @param {Node} old
 * @param {Node} next
 */
function patchNode(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...next.childNodes]);
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @param {ParentNode} root
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
export function all(root, selector) {
  return [...root.querySelectorAll(selector)].filter((it) => it instanceof HTMLElement);
}
