// The trials up for review, the reviewer's answers, and the file that `evalkit judge review --from` reads.

/** Every case once before any comes again, in an order that owes nothing to the outcome. Twins come once. */
const reviewItems = data.details
  .flatMap(({ id, trials, questions }) => {
    const distinct = trials.filter((trial, at) => trial.digest && trials.findIndex((other) => other.digest === trial.digest) === at);
    return questions ? distinct.map((trial, round) => ({ id, trial, questions, round })) : [];
  })
  .sort((a, b) => a.round - b.round || a.trial.digest.localeCompare(b.trial.digest) || a.id.localeCompare(b.id));

// What the browser would not store. It lasts until the page is closed.
const unstored = new Map();
let unsaved = false;

// A key for each trial, so that two tabs do not undo each other's work.
const reviewKey = (item) => `review:${data.run}:${item.trial.digest}:${item.id}`;

/** `labels` has "pass", "fail" or nothing for each question. */
function answerTo(item) {
  const kept = unstored.get(item) ?? recall("localStorage", reviewKey(item));
  return { labels: [], note: "", library: false, should: "", revised: false, ...kept };
}

function changeAnswer(item, changes) {
  const answer = { ...answerTo(item), ...changes };
  if (remember("localStorage", reviewKey(item), answer)) unstored.delete(item);
  else unstored.set(item, answer);
  unsaved = true;
}

const openQuestion = (item) => item.questions.findIndex((_, at) => !answerTo(item).labels[at]);
const isAnswered = (item) => openQuestion(item) < 0;
const isPicked = (item) => answerTo(item).library;

function setLabel(item, at, label) {
  const { labels, revised } = answerTo(item);
  const changes = { revised: revised || (isAnswered(item) && labels[at] !== label) };
  changeAnswer(item, { ...changes, labels: item.questions.map((_, each) => (each === at ? label : labels[each])) });
}

function savedTrial(item) {
  const { labels, note, should, revised } = answerTo(item);
  const answers = item.questions.map(({ turn, rubric }, at) => ({ turn, rubric, label: labels[at] })).filter(({ label }) => label);
  const picked = isPicked(item) && { library: true, should };
  return { case: item.id, trial: item.trial.number, digest: item.trial.digest, answers, note, revised, ...picked };
}

const reviewFileName = `review-${data.run}.json`;

function saveReview() {
  const trials = reviewItems.map(savedTrial).filter(({ answers, note }) => answers.length || note);
  const text = JSON.stringify({ format: "evalkit-review", version: 1, run: data.run, trials }, null, 1);
  const href = URL.createObjectURL(new Blob([`${text}\n`], { type: "application/json" }));
  el("a", { href, download: reviewFileName }).click();
  unsaved = false;
}

addEventListener("beforeunload", (event) => {
  if (unsaved && unstored.size) event.preventDefault();
});
