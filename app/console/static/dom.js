// Builds elements. A string always becomes a text node: nothing here, or anywhere in the console, parses markup.

/** `h("a.button.primary", { href }, "Open")`. The attributes may be left out; so may any child that is null or false. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

function fill(element, classes, parts) {
  if (classes.length) element.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(parts));
  return element;
}

const present = (value) => value !== null && value !== undefined && value !== false;
const nodes = (children) => children.flat(Infinity).filter(present);
const STOPS = "a[href], button, input, select, textarea, summary, [tabindex]";
const nameOf = (element) => element.dataset.stop ?? element.getAttribute("href") ?? element.textContent;

/** Replaces what a container shows, and keeps the keyboard's place and the sideways scroll of its tables. */
export function show(container, ...children) {
  const focused = container.contains(document.activeElement) ? nameOf(document.activeElement) : null;
  const scrolled = [...container.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  container.replaceChildren(...nodes(children));
  container.querySelectorAll(".scroll").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
  if (focused !== null) {
    [...container.querySelectorAll(STOPS)].find((each) => nameOf(each) === focused)?.focus({ preventScroll: true });
  }
}

/** A page's own address, such as `#/tasks?status=failed`. */
export function address(path, query = {}) {
  return `#/${path}${queryString(query)}`;
}

export function queryString(query) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => present(value) && value !== ""));
  return given.size ? `?${given}` : "";
}
