// Review: a person marks trials right or wrong, and sees how each was scored only after answering.

const rubricTexts = new Map(data.rubrics);
let reviewed = null;

/** With no place in the address, begin at the first trial that has no answer. */
function showReview(query) {
  reviewed = reviewItems[query.get("at") - 1] ?? reviewItems.find((item) => !isAnswered(item)) ?? reviewItems[0];
  if (!reviewed) return byId("review").replaceChildren(el("h1", "This report has no trial to review"));
  history.replaceState(null, "", link("review", { at: reviewItems.indexOf(reviewed) + 1 }));
  drawReview("h1");
}

function drawReview(focused) {
  const { id, trial } = reviewed;
  const shown = isAnswered(reviewed);
  const steps = el("section.card.now", entriesView(trial, shown ? faultNotes(trial) : []));
  if (!shown) for (const mark of steps.querySelectorAll("mark")) mark.replaceWith(mark.textContent);
  if (steps.querySelector(".cut")) steps.prepend(el("p.hint", "Some of this trial is cut. ", el("code", "evalkit judge review"), " shows trials whole."));
  byId("review").replaceChildren(
    reviewBar(),
    el("div.row", el("h1", { tabindex: -1 }, id), el("span.muted", `trial ${trial.number}`)),
    el("div.reviewing", steps, answerCard(reviewed), shown && checksCard(trial)),
    reviewHelp(),
  );
  byId("review").querySelector(focused).focus({ preventScroll: true });
}

const keyButton = (words, key, click, attributes = {}) =>
  el("button", { type: "button", click, "aria-keyshortcuts": key, ...attributes }, words, el("kbd", { "aria-hidden": "true" }, key));

function reviewBar() {
  const at = reviewItems.indexOf(reviewed);
  const done = reviewItems.filter(isAnswered).length;
  const counts = `${figure(done)} answered, ${figure(reviewItems.filter(isPicked).length)} for the library`;
  return el(
    "nav.row",
    { "aria-label": "Review" },
    el("strong", `${figure(at + 1)} of ${figure(reviewItems.length)}`),
    el("progress", { value: done, max: reviewItems.length, "aria-label": "Answered" }),
    el("span.muted", { role: "status" }, counts),
    el("span.apart", keyButton("Save the file", "s", saveReview)),
  );
}

function answerCard(item) {
  const { labels, note, should } = answerTo(item);
  const at = reviewItems.indexOf(item);
  const pick = el("input", { type: "checkbox", name: "library", checked: isPicked(item), change: togglePick });
  return el(
    "section.card.panel",
    item.questions.map((question, place) => questionView(question, place, labels[place])),
    isAnswered(item) ? verdictView(item) : el("p.hint", "How it was scored is hidden until you have answered."),
    textField("note", ["Note", el("kbd", "t")], note),
    isAnswered(item) && el("label.row", pick, "Add it to the failure library", el("kbd", "l")),
    // No check caught it, so the new case needs a criterion that does.
    isPicked(item) && item.trial.outcome !== "fail" && textField("should", "What should it have done? A judge will check that.", should),
    unstored.size && el("p.text", badge("warn", "not stored"), " This browser will not keep your answers. Save the file before you leave."),
    el(
      "div.row",
      keyButton("Previous", "k", () => stepReview(-1), { disabled: at === 0 }),
      el("span.apart", at + 1 < reviewItems.length ? keyButton("Next", "j", () => stepReview(1)) : keyButton("Finish and save", "s", saveReview)),
    ),
  );
}

function questionView({ turn, rubric, criteria = [], reference }, place, chosen) {
  const choice = (words, key, label) =>
    keyButton(words, key, () => answerQuestion(label, place), { class: `choice ${label}`, "aria-pressed": String(chosen === label) });
  return el(
    "div.question",
    el("h2", turn ? `Is turn ${turn} right or wrong?` : "Right or wrong?"),
    el("p.muted", rubric ? `It is right if it meets the rubric “${rubric}”:` : "It is right if all of this holds:"),
    rubric ? el("pre.rubric", { tabindex: 0 }, rubricTexts.get(rubric) ?? "Its text is in judges/.") : el("ul", criteria.map((each) => el("li", each))),
    reference && el("p.text", el("span.muted", "A good answer: "), reference),
    el("div.choices", choice("Right", "y", "pass"), choice("Wrong", "n", "fail")),
  );
}

function verdictView({ trial }) {
  const judged = (trial.checks ?? []).filter((check) => check.judged).map((check) => check.status);
  const verdict = ["fail", "error", "warn", "pass"].find((status) => judged.includes(status));
  return el("p.row.revealed", verdict && ["The judge:", badge(verdict)], "All checks:", badge(trial.outcome));
}

function textField(name, label, value) {
  const item = reviewed;
  function keydown(event) {
    // While an input method is composing, these keys are its own.
    if (event.isComposing || event.keyCode === 229 || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    byId("review").querySelector("h1").focus({ preventScroll: true });
  }
  const input = ({ target }) => changeAnswer(item, { [name]: target.value });
  return el("label.field", el("span", label), el("textarea", { name, rows: 2, maxlength: 4000, input, keydown }, value));
}

function reviewHelp() {
  const held = data.details.flatMap(({ trials }) => trials).filter((trial) => trial.full && !trial.rerun).length;
  return el(
    "section.card",
    el("p.hint", "Your answers stay in this browser. In a note, Enter returns to the keys. Trials that went exactly alike come once."),
    held < data.samples && el("p.hint", `This file holds ${figure(held)} of ${plural(data.samples, "trial")}, the failures first, so they are not a fair sample.`),
    command("Save the file, and take it in from the project's folder:", `evalkit judge review --from ${reviewFileName}`),
  );
}

/** By key, it is the first question without an answer, or else the last. */
function answerQuestion(label, place = isAnswered(reviewed) ? reviewed.questions.length - 1 : openQuestion(reviewed)) {
  setLabel(reviewed, place, label);
  drawReview("h1");
}

function togglePick() {
  if (!isAnswered(reviewed)) return;
  changeAnswer(reviewed, { library: !isPicked(reviewed) });
  drawReview(isPicked(reviewed) && reviewed.trial.outcome !== "fail" ? "[name=should]" : "h1");
}

function stepReview(by) {
  const next = reviewItems.indexOf(reviewed) + by;
  if (!reviewItems[next]) return;
  // At once, and not by the address, so that a quick next key meets the new trial.
  showReview(new URLSearchParams({ at: next + 1 }));
  scrollTo(0, 0);
}

const REVIEW_KEYS = new Map([
  ["y", () => answerQuestion("pass")],
  ["n", () => answerQuestion("fail")],
  ["t", () => byId("review").querySelector("[name=note]").focus()],
  ["l", togglePick],
  ["s", saveReview],
  ...["j", "arrowright"].map((key) => [key, () => stepReview(1)]),
  ...["k", "arrowleft"].map((key) => [key, () => stepReview(-1)]),
]);

function pressReviewKey(event) {
  const action = reviewed && REVIEW_KEYS.get(event.key.toLowerCase());
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not answer the next question too.
  if (!event.repeat) action();
}

byId("to-review").hidden = reviewItems.length === 0;
