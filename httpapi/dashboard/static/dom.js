// Building elements. Strings only ever become text nodes, so data cannot become markup.

/** @typedef {Node | string | null | false | undefined} Child */

/**
 * Makes an element with some properties and children. A child that is false, null or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...Child} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Node} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * Sets text only if it differs, which keeps a selection and spares screen readers.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return h("label", {}, h("span", {}, label), control);
}

/**
 * A button for which a double click is one press. By the second click it may do the opposite, or be another button.
 * @param {string} label
 * @param {() => void} press
 * @param {string} [className]
 */
export function button(label, press, className = "") {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (!isRepeatedClick(event)) press();
  };
  return h("button", { type: "button", onclick, className }, label);
}

/** @param {MouseEvent} event */
const isRepeatedClick = (event) => event.detail > 1;

/**
 * A form that a double click submits once.
 * @param {() => void} submit
 * @param {...Child} children
 */
export function form(submit, ...children) {
  const element = h("form", {}, ...children);
  element.addEventListener("click", (event) => {
    if (isRepeatedClick(event) && event.target instanceof HTMLButtonElement) event.preventDefault();
  });
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return element;
}

/** @param {string} text */
export function note(text) {
  return h("p", { className: "note" }, text);
}

/** @param {string} text */
export function code(text) {
  return h("pre", { tabIndex: 0 }, text);
}

/**
 * Lets text that has no spaces wrap after a separator, rather than within a word.
 * @param {string} text
 * @param {"_" | ","} [separator] An underscore suits a name, and a comma suits JSON.
 */
export function breakable(text, separator = "_") {
  const words = text.split(new RegExp(`(?<=${separator})`));
  return words.flatMap((word, i) => (i > 0 ? [h("wbr"), word] : [word]));
}

/**
 * Reports whether the reader has selected any text in a node.
 * @param {Node} node
 */
export function holdsSelection(node) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.containsNode(node, true);
}
