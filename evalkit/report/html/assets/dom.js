// The page's data, and the one way that elements are made. Strings only ever become text nodes.

const byId = (id) => document.getElementById(id);

const data = JSON.parse(byId("data").textContent);

/** `el("a.tag", {href}, …children)`. The attributes may be left out, and so is any child that is falsy. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (typeof value === "function") element.addEventListener(name, value);
      else if (value !== false) element.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const link = (page, query) => `#${page}?${new URLSearchParams(query)}`;
const figure = (number) => number?.toLocaleString("en", { maximumFractionDigits: number < 100 ? 1 : 0 });
const plural = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const badge = (state, words = state) => el(`span.badge.${state.replaceAll(" ", "-")}`, words);
const cutNote = (words) => el("span.cut", `✂ ${words}`);

/** The part of the page that the address names, and its query: `#case?id=refund`. */
function address() {
  const [, name, search] = /^#?([^?]*)\??(.*)/.exec(location.hash);
  return [name, new URLSearchParams(search)];
}

/** Show the view of that name, or else the overview, and return its id. */
function showPage(name) {
  const page = byId(name)?.matches("main > article") ? name : "overview";
  for (const part of document.querySelectorAll("main > *")) part.hidden = part.id !== page;
  return page;
}

/** The pieces that transcript.py made. */
function excerpt(pieces = []) {
  return pieces.map(([kind, text]) => (kind === "mark" ? el("mark", text) : kind === "cut" ? cutNote(text) : text));
}

const plainText = (pieces = []) => pieces.map(([kind, text]) => (kind === "cut" ? "…" : text)).join("");
