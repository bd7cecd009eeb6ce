// Building and updating the page. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/** @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content policy forbids the style attribute, but not the style object.
  if (name === "style" && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** What is false, null or empty is left out. @param {Child[]} children @returns {Node[]} */
function nodesOf(children) {
  const present = children.flat().filter((child) => child || child === 0);
  return present.map((child) => (child instanceof Node ? child : new Text(String(child))));
}

/** @param {string} tag With classes, as in "span.pill". @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [attribute, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) setAttribute(element, attribute, String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : node.nodeName;
}

/** @param {Node} node @param {Node} model */
function updateNode(node, model) {
  if (!(node instanceof Element && model instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  if (!node.hasAttribute("data-self-updating")) update(node, [...model.childNodes]);
}

/**
 * Makes the children of `parent` like `models` in place, which keeps the focus, a selection and scrolling.
 * A node with a `data-key` is only ever reused for the same key, so a button never changes its job.
 * @param {Element} parent @param {Child[]} models
 */
export function update(parent, models) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) spare.get(identity(node))?.push(node) ?? spare.set(identity(node), [node]);
  const nodes = nodesOf(models).map((model) => {
    const node = spare.get(identity(model))?.shift();
    if (node) updateNode(node, model);
    return node ?? model;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}
