// One case in several variants, on the page of a comparison or an ablation: `#case?id=refund`.

function sidesView(query) {
  const item = data.cases.find((each) => each.id === query.get("id") && each.of === (query.get("of") ?? ""));
  return [
    el("nav.row", el("a", { href: "#cases" }, "← All cases")),
    el("h1", { tabindex: -1 }, item?.id ?? "This page has no such case"),
    el("div.columns", item?.sides.map(sideView)),
  ];
}

function sideView({ name, passes, trial }) {
  const heading = el("div.row", el("h2", name), el("span.muted", `passed ${passes}`));
  if (!trial) return el("div.side", heading, el("p", cutNote("This trial is left out"), " to keep the page small."));
  const steps = traceCard("What happened", trial, faultNotes(trial));
  steps.classList.add("now");
  return el("div.side", heading, steps, checksCard(trial));
}

function route() {
  const [name, query] = address();
  if (showPage(name) !== "case") return byId(name)?.scrollIntoView();
  byId("case").replaceChildren(...sidesView(query));
  byId("case").querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, 0);
}

// The variants' own reports lie beside this file, unless it was sent alone.
if (location.pathname.endsWith(data.home)) {
  for (const anchor of document.querySelectorAll("[data-nearby]")) anchor.href = anchor.dataset.nearby;
}
addEventListener("hashchange", route);
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && !byId("case").hidden) location.hash = "#cases";
});
route();
