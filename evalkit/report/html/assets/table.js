// The table of cases. Its filters and order live in the address, so that any view of it can be linked to.
// The tab remembers them too, for while the address names something else.

const PAGE_SIZE = 100;
const OUTCOMES = ["fail", "error", "not run", "pass"];
const CHANGES = ["regressed", "suspect", "flaky", "not decided", "edited", "new", "improved", "removed", "same"];

// For each filter, the values that a case has.
const FILTERS = {
  outcome: (item) => (item.warned ? [item.outcome, "warn"] : [item.outcome]),
  change: (item) => (item.change ? [item.change] : []),
  tag: (item) => item.tags,
  kind: (item) => item.kinds,
  finding: (item) => item.findings,
};
const collator = new Intl.Collator(undefined, { numeric: true });
const by = (key) => (a, b) => key(a) - key(b);
const ORDERS = new Map([
  ["id", (a, b) => collator.compare(a.id, b.id)],
  ["outcome", by((item) => OUTCOMES.indexOf(item.outcome))],
  ["change", by((item) => CHANGES.indexOf(item.change))],
  ["rate", by((item) => (item.trials ? item.passed / item.trials : -1))],
  ["steps", by((item) => item.steps ?? -1)],
  ["tokens", by((item) => item.tokens ?? -1)],
]);

const filters = byId("filters");
const sortButtons = document.querySelectorAll("[data-sort]");
const compared = document.querySelector("[data-sort=change]") !== null;
const tableKey = `table:${data.run}`;
const casesLink = document.querySelector('.top a[href="#cases"]');

let tableQuery = null;
let listed = cases;

/** Without a query, the table stays as it last was. */
function showTable(query = tableQuery ?? new URLSearchParams(recall("sessionStorage", tableKey) ?? "")) {
  if (String(query) === String(tableQuery)) return;
  tableQuery = query;
  remember("sessionStorage", tableKey, String(query));
  casesLink.href = link("cases", query);
  for (const field of filters.elements) {
    // Writing to the search box would break off a word that an input method is still composing.
    if (field.value !== (query.get(field.name) ?? "")) field.value = query.get(field.name) ?? "";
  }
  listed = sorted(matching(query), query);
  for (const button of sortButtons) {
    const direction = query.has("down") ? "descending" : "ascending";
    button.parentNode.ariaSort = query.get("sort") === button.dataset.sort ? direction : null;
  }
  byId("clear").hidden = listed.length === cases.length;
  byId("table").tBodies[0].replaceChildren();
  showMoreRows();
}

function matching(query) {
  const words = searchWords(query);
  const chosen = Object.entries(FILTERS).filter(([name]) => query.get(name));
  return cases.filter(
    (item) =>
      chosen.every(([name, values]) => values(item).includes(query.get(name))) &&
      hasWords(item, words),
  );
}

function sorted(items, query) {
  const order = ORDERS.get(query.get("sort"));
  return order ? items.sort(query.has("down") ? (a, b) => order(b, a) : order) : items;
}

function showMoreRows() {
  const body = byId("table").tBodies[0];
  body.append(...listed.slice(body.rows.length, body.rows.length + PAGE_SIZE).map(caseRow));
  const partial = body.rows.length < listed.length;
  byId("more").hidden = !partial;
  const count = listed.length === cases.length ? "" : `${figure(listed.length)} of `;
  const first = partial ? `; the first ${figure(body.rows.length)} are shown` : "";
  byId("count").textContent = `${count}${plural(cases.length, "case")}${first}.${tableQuery.get("q") ? unsearchedNote() : ""}`;
}

function caseRow(item) {
  const kinds = item.kinds.length > 0 && el("strong", `${item.kinds[0]}: `);
  return el(
    "tr",
    el("td", badge(item.outcome)),
    el(
      "td",
      el("a.id", { href: link("case", { id: item.id }) }, item.id),
      tagLinks(item),
      item.reason && el("p.muted", item.outcome === "pass" ? [badge("warn"), " "] : kinds, item.reason),
      matchView(item, searchWords(tableQuery)),
    ),
    compared && el("td", item.change && badge(item.change)),
    el(
      "td.figure",
      item.trials && `${item.passed} of ${item.trials}`,
      item.before && el("small", `was ${item.before.join(" of ")}`),
    ),
    el("td.figure.wide-only", figure(item.steps)),
    el("td.figure.wide-only", figure(item.tokens)),
  );
}

/** Change some of the table's settings without adding to the browser's history. */
function changeTable(settings) {
  const all = Object.entries({ ...Object.fromEntries(tableQuery), ...settings });
  const query = new URLSearchParams(all.filter(([, value]) => value));
  history.replaceState(null, "", link("cases", query));
  showTable(query);
}

for (const [name, values] of Object.entries(FILTERS)) {
  const counts = new Map();
  for (const value of cases.flatMap(values)) counts.set(value, (counts.get(value) ?? 0) + 1);
  const select = filters.elements[name];
  select.add(new Option("all", ""));
  for (const value of [...counts.keys()].sort(collator.compare)) {
    select.add(new Option(`${value} (${figure(counts.get(value))})`, value));
  }
  select.parentNode.hidden = counts.size === 0;
}
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", ({ target }) => changeTable({ [target.name]: target.value }));
byId("more").addEventListener("click", showMoreRows);
for (const button of sortButtons) {
  const { sort } = button.dataset;
  button.addEventListener("click", () => changeTable({ sort, down: button.parentNode.ariaSort === "ascending" && "1" }));
}
