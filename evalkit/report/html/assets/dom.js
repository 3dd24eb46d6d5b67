// The run's data, and the one way that elements are made. Strings only ever become text nodes.

const byId = (id) => document.getElementById(id);

const data = JSON.parse(byId("data").textContent);
const cases = data.rows.map((row) => Object.fromEntries(data.columns.map((name, at) => [name, row[at]])));
const details = new Map(data.details.map((detail) => [detail.id, detail]));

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
const badge = (state, words = state) => el(`span.badge.${state.replaceAll(" ", "-")}`, words);
const tagLinks = (item) => item.tags.map((tag) => [" ", el("a.tag", { href: link("cases", { tag }) }, tag)]);
const cutNote = (words) => el("span.cut", { title: `The full record is in ${data.folder}` }, `✂ ${words}`);

/** The pieces that transcript.py made. */
function excerpt(pieces = []) {
  return pieces.map(([kind, text]) => (kind === "mark" ? el("mark", text) : kind === "cut" ? cutNote(text) : text));
}
