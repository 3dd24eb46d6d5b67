// One trial: its checks, and what happened in it step by step.

const LONG_RESULT = 300;

function checksCard(trial, expect) {
  const checks = trial.checks ?? [];
  const passed = checks.filter((check) => check.status === "pass");
  const others = checks.filter((check) => check.status !== "pass");
  const summary = `${plural(passed.length, "check")} passed`;
  const view = (check) => checkView(check, trial);
  return el(
    "section.card",
    el("h2", { pass: "Checks", fail: "Why it failed", error: "Why it could not be decided" }[trial.outcome]),
    el("div", others.map(view)),
    passed.length && el("details", { open: others.length === 0 }, el("summary", summary), passed.map(view)),
    expect && el("details", el("summary", "What the case expects"), el("pre", excerpt(expect))),
    trial.checks_cut && el("p", cutNote(`${trial.checks_cut} more checks cut`)),
    checks.length === 0 && el("p.muted", "The checks of this trial were not kept."),
  );
}

function checkView(check, trial) {
  return el(
    "div.check",
    el(
      "div.row",
      badge(check.status),
      el("strong.dimension", check.dimension),
      check.name !== check.dimension && el("code", check.name),
      check.judged && badge("plain", "the judge's verdict"),
      check.turn && el("span.muted", `turn ${check.turn}`),
      check.step && stepLink(trial, check.step),
      check.scores && el("span.hint.apart", check.scores),
    ),
    el("p.text", excerpt(check.reason)),
    check.pairs && pairsTable(check.pairs),
    check.pairs_cut && el("p", cutNote(`${check.pairs_cut} more calls cut`)),
    check.raw_reply && el("details", el("summary", "The judge's reply"), el("pre", excerpt(check.raw_reply))),
  );
}

/** Only words, where the trial has no such step or the page does not hold it. */
function stepLink(trial, step) {
  if (!trial.entries?.some((entry) => entry.step === step)) return el("span.muted", `step ${step}`);
  function click({ target }) {
    const entry = target.closest(".side, article").querySelector(`.now [data-step="${step}"]`);
    entry.focus({ preventScroll: true });
    entry.scrollIntoView();
  }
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

/** Pairs of a step's number and a badge for what went wrong in it. */
function faultNotes({ diagnosis, checks = [] }) {
  const notes = new Map(diagnosis?.step ? [[diagnosis.step, badge("fail", `first went wrong: ${diagnosis.kind}`)]] : []);
  for (const { step, status, name } of checks) {
    if (step && status !== "pass" && !notes.has(step)) notes.set(step, badge(status, name));
  }
  return [...notes];
}

/** `notes` are pairs of a step's number and a badge that it carries. */
function traceCard(title, trial, notes) {
  return el(
    "section.card",
    el("div.row", el("h2", title), badge(trial.outcome, `trial ${trial.number}: ${trial.outcome}`)),
    el("p.hint", trial.detail),
    entriesView(trial, notes),
  );
}

function entriesView({ entries }, notes) {
  const badges = (entry) => notes.filter(([step]) => step === entry.step).map(([, note]) => note);
  return entries ? el("ol.entries", entries.map((entry) => entryView(entry, badges(entry)))) : el("p.muted", "Its trace was not kept.");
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
  const text = plainText(call.result);
  const arrow = ["← ", call.failed && [badge("warn", "tool error"), " "]];
  const result =
    text.length > LONG_RESULT
      ? el("details", el("summary", arrow, el("span", text.slice(0, LONG_RESULT))), el("pre", { tabindex: 0 }, excerpt(call.result)))
      : el("pre", arrow, call.result ? excerpt(call.result) : "no result was seen");
  return el("div.call", el("pre", el("strong", call.name), "(", excerpt(call.arguments), ")"), result);
}
