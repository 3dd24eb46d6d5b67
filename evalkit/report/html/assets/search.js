// Searches each case's row, its input, and the conversations and checks that the page holds.

const AROUND_A_MATCH = 50;

const folded = (text) => text.normalize("NFKC").toLowerCase();
const searchWords = (query) => folded(query.get("q") ?? "").split(/\s+/).filter(Boolean);
const rowText = (item) => [item.id, ...item.tags, ...item.kinds, item.reason].join(" ");

/** What the table does not show. The system prompt is left out, since every case would match it. */
function hiddenText(item) {
  const texts = (details.get(item.id)?.trials ?? []).flatMap(({ entries = [], checks = [] }) => [
    ...entries.filter((entry) => entry.kind !== "prompt").flatMap(entryTexts),
    ...checks.filter((check) => check.status !== "pass").map((check) => `${check.name}: ${plainText(check.reason)}`),
  ]);
  return [...new Set([item.input, ...texts, ...item.findings])].filter(Boolean).join(" · ");
}

function entryTexts({ text, reasoning, calls = [] }) {
  const called = calls.map((call) => `${call.name}(${plainText(call.arguments)}) ${plainText(call.result)}`);
  return [plainText(reasoning), plainText(text), ...called];
}

function hasWords(item, words) {
  return words.every((word) => (item.searched ??= folded(`${rowText(item)} ${hiddenText(item)}`)).includes(word));
}

/** Where a word was found that the row does not show. */
function matchView(item, words) {
  const word = words.find((each) => !folded(rowText(item)).includes(each));
  const text = word ? hiddenText(item).normalize("NFKC") : "";
  const start = text.toLowerCase().indexOf(word);
  if (start < 0) return null;
  const end = start + word.length;
  const before = text.slice(Math.max(start - AROUND_A_MATCH, 0), start);
  return el("p.muted.match", "…", before, el("mark", text.slice(start, end)), text.slice(end, end + AROUND_A_MATCH), "…");
}

function unsearchedNote() {
  const left = cases.filter((item) => item.trials && !details.has(item.id)).length;
  return left ? ` The conversations of ${plural(left, "case")} are not in this file, and were not searched.` : "";
}
