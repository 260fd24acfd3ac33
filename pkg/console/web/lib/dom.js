// Builds elements. A string is only ever text or an attribute's value.

/** @typedef {Record<string, unknown>} Attributes */

/** The handlers that each element was built with, for patch. @type {WeakMap<Node, Attributes>} */
const handlers = new WeakMap();

/**
 * Makes an element. An attribute that starts with "on" is a handler, and one that is false or missing is left out.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} [attributes] a string is the class
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * Like h, for SVG.
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  /** @type {Attributes} */
  const listening = {};
  for (const [name, value] of Object.entries(typeof attributes === 'string' ? {class: attributes} : attributes)) {
    if (name.startsWith('on')) listening[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : String(value));
  }
  handlers.set(Object.assign(element, listening), listening);
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null || child === '') return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/**
 * Replaces an element's content.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const node of nodes(children)) parent.append(node);
}

/**
 * Like fill, but changes only what differs, so that live figures disturb no click, focus or selection.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const wanted = nodes(children), present = [...parent.childNodes];
  wanted.forEach((node, i) => {
    const old = present[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) morph(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  for (const old of present.slice(wanted.length)) old.remove();
}

/**
 * @param {Element} old
 * @param {Element} model
 */
function morph(old, model) {
  for (const name of old.getAttributeNames()) {
    if (name !== 'style' && !model.hasAttribute(name)) old.removeAttribute(name); // layout code owns the style
  }
  for (const {name, value} of model.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const listening = handlers.get(model) ?? {};
  for (const name of Object.keys(handlers.get(old) ?? {})) Object.assign(old, {[name]: null});
  handlers.set(Object.assign(old, listening), listening);
  patch(old, [...model.childNodes]);
}
