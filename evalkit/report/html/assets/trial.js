// One trial: its checks, and what happened in it step by step.

const LONG_RESULT = 300;

function checksCard(trial, expect) {
  const checks = trial.checks ?? [];
  const passed = checks.filter((check) => check.status === "pass");
  const others = checks.filter((check) => check.status !== "pass");
  const summary = `${passed.length} check${passed.length === 1 ? "" : "s"} passed`;
  return el(
    "section.card",
    el("h2", { pass: "Checks", fail: "Why it failed", error: "Why it could not be decided" }[trial.outcome]),
    el("div", others.map(checkView)),
    passed.length && el("details", { open: others.length === 0 }, el("summary", summary), passed.map(checkView)),
    expect && el("details", el("summary", "What the case expects"), el("pre", excerpt(expect))),
    trial.checks_cut && el("p", cutNote(`${trial.checks_cut} more checks cut`)),
    checks.length === 0 && el("p.muted", "The checks of this trial were not kept."),
  );
}

function checkView(check) {
  return el(
    "div.check",
    el(
      "div.row",
      badge(check.status),
      el("strong.dimension", check.dimension),
      check.name !== check.dimension && el("code", check.name),
      check.judged && badge("plain", "the judge's verdict"),
      check.turn && el("span.muted", `turn ${check.turn}`),
      check.step && jumpButton(check.step),
      check.scores && el("span.hint.apart", check.scores),
    ),
    el("p.text", excerpt(check.reason)),
    check.pairs && pairsTable(check.pairs),
    check.pairs_cut && el("p", cutNote(`${check.pairs_cut} more calls cut`)),
    check.raw_reply && el("details", el("summary", "The judge's reply"), el("pre", excerpt(check.raw_reply))),
  );
}

function jumpButton(step) {
  const click = () => byId("case").querySelector(`.now [data-step="${step}"]`)?.focus();
  return el("button.jump", { type: "button", click }, `step ${step}`);
}

function pairsTable(pairs) {
  const side = (label, call) =>
    el("td", { "data-label": `${label} ` }, call ? el("pre", excerpt(call)) : el("span.muted", "none"));
  const difference = ({ path, wanted, got }) =>
    el("td.difference", { colspan: 2 }, path && [el("code", path), ": "], "expected ", el("code", wanted), ", got ", el("code", got));
  const rows = pairs.map((pair) => [
    el("tr", el("td", badge(pair.outcome)), side("Expected", pair.expected), side("Actual", pair.actual)),
    pair.wanted && el("tr", el("td"), difference(pair)),
  ]);
  return el("table", el("thead", el("tr", ["Call", "Expected", "Actual"].map((name) => el("th", name)))), el("tbody", rows));
}

/** `notes` maps the number of a step to the badges that it carries. */
function traceCard(title, trial, notes) {
  return el(
    "section.card",
    el("div.row", el("h2", title), badge(trial.outcome, `trial ${trial.number}: ${trial.outcome}`)),
    el("p.hint", trial.detail),
    trial.entries
      ? el("ol.entries", trial.entries.map((entry) => entryView(entry, notes.get(entry.step) ?? [])))
      : el("p.muted", "Its trace was not kept."),
  );
}

function entryView(entry, notes) {
  if (entry.kind === "prompt") {
    return el("li.entry.prompt", el("details", el("summary", entry.title), el("p.text", excerpt(entry.text))));
  }
  if (entry.kind === "log") {
    return el("li.entry.aside", el("details", { open: true }, el("summary", entry.title), el("pre", excerpt(entry.text))));
  }
  const flagged = notes.some((note) => note.matches(".fail")) ? ".flagged" : "";
  return el(
    `li.entry.${entry.kind}${flagged}`,
    { "data-step": entry.step ?? false, tabindex: -1 },
    el("div.row", el("h3", entry.title), notes, el("span.muted.apart", entry.detail)),
    entry.reasoning && el("details.muted", el("summary", "Reasoning"), el("p.text", excerpt(entry.reasoning))),
    entry.text && el("p.text", excerpt(entry.text)),
    entry.calls?.map(callView),
  );
}

function callView(call) {
  const text = (call.result ?? []).map(([, piece]) => piece).join("");
  const arrow = ["← ", call.failed && [badge("warn", "tool error"), " "]];
  const result =
    text.length > LONG_RESULT
      ? el("details", el("summary", arrow, el("span", text.slice(0, LONG_RESULT))), el("pre", { tabindex: 0 }, excerpt(call.result)))
      : el("pre", arrow, call.result ? excerpt(call.result) : "no result was seen");
  return el("div.call", el("pre", el("strong", call.name), "(", excerpt(call.arguments), ")"), result);
}
