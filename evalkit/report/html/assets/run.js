// Shows the part of the report that the address names: `#cases?tag=refunds`, `#case?id=refund&trial=2`, `#library`.

function route() {
  const [, name, search] = /^#?([^?]*)\??(.*)/.exec(location.hash);
  const query = new URLSearchParams(search);
  const page = byId(name)?.matches("main > article") ? name : "overview";
  const wasHidden = byId(page).hidden;
  for (const part of document.querySelectorAll("main > *")) part.hidden = part.id !== page;

  showTable(name === "cases" ? query : (tableQuery ?? new URLSearchParams()));
  if (page === "case") {
    byId("case").replaceChildren(...caseView(query).flat());
    const chosenTrial = !wasHidden && query.has("trial") && byId("case").querySelector("[aria-current]");
    (chosenTrial || byId("case").querySelector("h1")).focus({ preventScroll: true });
    lastOpened = query.get("id");
  }
  if (page !== "overview") return scrollTo(0, 0);
  // Coming back from a case, carry on from its row.
  const row = wasHidden && name === "cases" && [...byId("table").querySelectorAll("a.id")].find((a) => a.textContent === lastOpened);
  if (row) row.focus();
  else byId(name)?.scrollIntoView();
}

let lastOpened = null;
addEventListener("hashchange", route);
// A link to the present address changes nothing, yet should still lead there.
addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && route());
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/" && !byId("overview").hidden) {
    event.preventDefault();
    filters.elements.q.focus();
  } else if (event.key === "Escape" && !byId("case").hidden) {
    location.hash = link("cases", tableQuery);
  }
});
route();
