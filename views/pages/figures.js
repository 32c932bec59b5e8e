// Figures, which may be unknown, partial or stale, and the columns that show them.

const titled = (word) => word.charAt(0).toUpperCase() + word.slice(1);

/** Format a share. One that is below 1 is never rounded up to 100%. */
function percent(share) {
  const rounded = Math.round(100 * share);
  return `${share < 1 ? Math.min(99, rounded) : rounded}%`;
}

/** Show a figure, marked if it is unknown, partial or stale. */
function figure(given, form = (value) => Format.number(value, 1)) {
  if (!given) return "";
  if (given.value == null) return h("span", { class: "unknown", title: "Unknown" }, "?");
  const text = form(given.value) + (given.partial ? "+" : "");
  if (given.stale) return h("span", { class: "stale", title: "Stale: the last that was known" }, `(${text})`);
  return given.partial ? h("span", { class: "partial", title: "Partial: at least this" }, text) : h("span", {}, text);
}

function verdict(words, bad, stale) {
  return stale ? h("span", { class: "stale" }, `(${words})`) : h("span", { class: bad ? "trouble" : "fine" }, words);
}

/** Say what the marks mean. */
const marksKey = () => [
  [figure({ value: null }), " is unknown, "],
  [figure({ value: 12, partial: true }), " is partial, "],
  [figure({ value: 12, stale: true }), " is stale."],
];

/** Spell out the marks for a spreadsheet, which would read (12) as -12. */
function figureForCsv(given) {
  if (!given) return null;
  if (given.value == null) return "unknown";
  const marks = ["partial", "stale"].filter((mark) => given[mark]);
  return marks.length ? `${given.value} (${marks.join(", ")})` : given.value;
}

const figureColumn = (title, get, form) => ({
  title,
  number: true,
  value: (row) => get(row)?.value,
  show: (_, row) => figure(get(row), form),
  csv: (row) => figureForCsv(get(row)),
});

const figureColumns = (names, get) => names.map((name) => figureColumn(titled(name), (row) => get(row)?.[name]));

const healthColumn = {
  title: "Health",
  whole: true,
  trouble: (row) => row.troubles.length > 0,
  value: (row) => row.troubles.join(", ").replaceAll("_", " ") || "ok",
  show: (words, row) => verdict(words, row.troubles.length, row.stale),
};

/** An empty list is "none" only if its count is known. */
function emptyListText(count) {
  if (count.stale) return "None, when last known.";
  if (count.value == null) return "Unknown.";
  if (count.partial) return "None, where there was an answer.";
  return "None.";
}

function listing(columns, rows, count, name) {
  return [
    rows.length > 0 && count.partial && Page.note("There may be more: not all answered."),
    Tables.make(columns, rows, { name, empty: emptyListText(count) }),
  ];
}

/** Make a chart's menu: a Map from each name to `series(name)`. */
const choices = (names, series) => new Map(names.map((name) => [name, series(name)]));
