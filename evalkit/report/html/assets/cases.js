// A run's cases. Each has a row, and those that got room have details too.

const cases = data.rows.map((row) => Object.fromEntries(data.columns.map((name, at) => [name, row[at]])));
const details = new Map(data.details.map((detail) => [detail.id, detail]));

const tagLinks = (item) => item.tags.map((tag) => [" ", el("a.tag", { href: link("cases", { tag }) }, tag)]);
