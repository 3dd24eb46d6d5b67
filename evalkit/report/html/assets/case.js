// The view of one case.

function caseView(query) {
  const item = cases.find((candidate) => candidate.id === query.get("id"));
  if (!item) return [pager(), el("h1", { tabindex: -1 }, "This run has no such case")];
  const detail = details.get(item.id);
  const numbered = (number) => detail?.trials.find((trial) => String(trial.number) === String(number));
  const withFinding = detail?.trials.find((trial) => trial.full && trial.findings?.includes(tableQuery.get("finding")));
  const trial = numbered(query.get("trial")) ?? withFinding ?? numbered(detail?.first);
  const option = item.option ?? `--case ${item.id}`;
  const body = trial?.full ? [divergenceCard(detail, trial), checksCard(trial, detail.expect), traces(detail, trial)].filter(Boolean) : [];
  const whole = trial?.full && !body.some((part) => part.querySelector(".cut"));
  const show = `${data.show} ${option}${trial ? ` --trial ${trial.number}` : ""} --full`;
  return [
    pager(item),
    el(
      "section.card",
      el("h1", { tabindex: -1 }, item.id),
      el("div.row", badge(item.outcome), item.change && badge(item.change), el("span", detail?.sentence ?? record(item)), tagLinks(item)),
      detail?.trials.length > 1 && trialLinks(item, detail, trial),
      !trial?.full && item.reason && el("p", item.reason),
      item.trials && !whole && el("p", cutNote(trial?.full ? "Some of this trial is cut" : "This trial is left out"),
        " to keep the report small. The full record is in ", el("code", data.folder), "."),
      item.trials && !whole && command("Print all of it:", show),
      item.change !== "removed" && command("Run just this case again:", `${data.rerun} ${option}`),
    ),
    body,
  ];
}

function record(item) {
  const now = item.trials ? `Passed ${item.passed} of ${plural(item.trials, "trial")}.` : "Did not run.";
  return item.before ? `${now} In the baseline: ${item.before.join(" of ")}.` : now;
}

function pager(item) {
  const at = listed.indexOf(item);
  const neighbour = (other, words) => at >= 0 && other && el("a", { href: link("case", { id: other.id }) }, words);
  return el(
    "nav.row",
    { "aria-label": "Cases" },
    el("a", { href: link("cases", tableQuery) }, "← All cases"),
    el("span.apart"),
    neighbour(listed[at - 1], "Previous"),
    neighbour(listed[at + 1], "Next"),
  );
}

function trialLinks(item, detail, shown) {
  const links = detail.trials.map((trial) =>
    el(
      `a.badge.${trial.outcome}`,
      { href: link("case", { id: item.id, trial: trial.number }), "aria-current": trial === shown, title: trial.detail ?? "" },
      `trial ${trial.number}: ${trial.outcome}${trial.outcome === "pass" && trial.findings ? ", with a warning" : ""}`,
    ),
  );
  const unlisted = item.trials - detail.trials.length;
  return el("nav.row.trials", { "aria-label": "Trials" }, links, unlisted && cutNote(`${unlisted} more`));
}

function command(purpose, line) {
  const text = el("pre", line);
  async function click({ target }) {
    getSelection().selectAllChildren(text);
    // Where the clipboard is not allowed, the command is at least selected.
    target.textContent = await navigator.clipboard?.writeText(line).then(() => "Copied", () => null) ?? "Selected";
  }
  return el("div.command", el("span.hint", purpose), text, el("button", { type: "button", click }, "Copy"));
}

/** This trial's steps, and beside them the baseline's. */
function traces({ divergence, baseline }, trial) {
  const differs = () => (divergence?.trial === trial.number ? [[divergence.step, badge("new", "differs from here")]] : []);
  const ours = traceCard("This run", trial, [...faultNotes(trial), ...differs()]);
  ours.classList.add("now");
  return el("div.columns", ours, baseline && traceCard("Baseline", baseline, differs()));
}

function divergenceCard({ divergence }, trial) {
  if (divergence?.trial !== trial.number) return null;
  return el(
    "section.card.divergence",
    el("h2", "It first differs from the baseline at ", stepLink(trial, divergence.step)),
    el(
      "dl",
      [el("dt", "Baseline"), el("dd", el("pre", excerpt(divergence.before)))],
      [el("dt", "This run"), el("dd", el("pre", excerpt(divergence.now)))],
    ),
  );
}
