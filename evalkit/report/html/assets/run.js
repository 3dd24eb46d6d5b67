// Shows the part of the report that the address names: `#cases?tag=refunds`, `#case?id=refund&trial=2`, `#review`.

function route() {
  const [name, query] = address();
  const from = document.querySelector("main > :not([hidden])").id;
  const page = showPage(name);

  showTable(name === "cases" ? query : undefined);
  if (page === "review") showReview(query);
  if (page === "case") {
    byId("case").replaceChildren(...caseView(query).flat());
    const chosenTrial = from === "case" && query.has("trial") && byId("case").querySelector("[aria-current]");
    (chosenTrial || byId("case").querySelector("h1")).focus({ preventScroll: true });
    lastOpened = query.get("id");
  }
  if (page !== "overview") return scrollTo(0, 0);
  // Coming back from a case, carry on from its row.
  const row = from === "case" && name === "cases" && [...byId("table").querySelectorAll("a.id")].find((a) => a.textContent === lastOpened);
  if (row) row.focus();
  else byId(name)?.scrollIntoView();
}

let lastOpened = null;
addEventListener("hashchange", route);
// A link to the present address changes nothing, yet should still lead there.
addEventListener("click", ({ target }) => target.closest("a:not([download])")?.hash === location.hash && route());
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox]), select, textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!byId("review").hidden) {
    pressReviewKey(event);
  } else if (event.key === "/" && !byId("overview").hidden) {
    event.preventDefault();
    filters.elements.q.focus();
  } else if (event.key === "Escape" && !byId("case").hidden) {
    location.hash = link("cases", tableQuery);
  }
});
route();
