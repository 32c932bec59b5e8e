// Tables that sort, filter, page and download as CSV. Only one page of rows is ever in the document.
//
//   Tables.make([{ ...textColumn("Host", (row) => row.host), href: (row) => row.address }], rows, { name: "Hosts" })
//
// Put the row's name first: that column stays in sight. Give each table of a page its own `name`, which names its CSV
// file and keeps its sorting, filter and page when it is made again with new rows. figures.js has more kinds of column.

const textColumn = (title, value, show) => ({ title, value, show });
const numberColumn = (title, value, help) => ({ title, value, help, number: true });
const durationColumn = (title, value, help) => ({
  ...numberColumn(title, value, help),
  show: (seconds) => (seconds ? Format.duration(seconds) : "-"),
});
const timeColumn = (title, value) => ({
  ...numberColumn(title, value),
  left: true,
  show: Format.time,
  csv: (row) => (value(row) == null ? null : new Date(1000 * value(row)).toISOString()),
});

const Tables = {
  FEW_ROWS: 5, // which need no filter
  collator: new Intl.Collator("en", { numeric: true }),

  /** By a table's name: {sortedBy, descending, filter, first, scrolled}. */
  states: new Map(),

  /**
   * A column is {title, value(row), number?, left?, whole?, show?(value, row), href?(row), csv?(row), trouble?(row),
   * help?}. `value` is what sorts, with null last, what the filter searches if it is no number, and what the CSV has
   * unless there is `csv`. `show` gives the cell's text or element, and `href` makes it a link. A long text is cut, or
   * with `whole` wrapped. If the table is too wide, a value for which `trouble` holds is repeated under the row's name.
   */
  make(columns, rows, { name, pageSize = 25, empty = "None.", rowClass = () => null } = {}) {
    if (!rows.length) return Page.note(empty);
    const state = Tables.states.get(name) ?? { sortedBy: null, descending: false, filter: "", first: 0, scrolled: 0 };
    if (name) Tables.states.set(name, state);
    let sorted;
    let kept; // those that pass the filter
    const body = h("tbody");
    const heads = columns.map((column) =>
      h(
        "th",
        { class: column.number && !column.left && "number", title: column.help, scope: "col" },
        h("button", { onclick: () => sortBy(column) }, column.title),
      ),
    );

    /** A first click puts the largest numbers first, or names in alphabetical order. A second reverses that. */
    function sortBy(column) {
      state.descending = state.sortedBy === column.title ? !state.descending : Boolean(column.number);
      state.sortedBy = column.title;
      sort();
      filterBy(state.filter);
    }

    function sort() {
      const index = columns.findIndex((column) => column.title === state.sortedBy);
      for (const head of heads) head.removeAttribute("aria-sort");
      heads[index]?.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
      sorted = index < 0 ? rows : Tables.sorted(rows, columns[index], state.descending);
    }

    function filterBy(text, first = 0) {
      const searched = columns.filter((column) => !column.number);
      const textOf = (column, row) => String(column.value(row) ?? "").toLowerCase();
      const matches = (row) => searched.some((column) => textOf(column, row).includes(text));
      state.filter = text;
      kept = text ? sorted.filter(matches) : sorted;
      turnTo(Math.min(first, lastPage()));
    }

    const lastPage = () => Math.max(0, Math.ceil(kept.length / pageSize) - 1) * pageSize;
    const place = h("span", { role: "status" });
    const turns = [
      ["First", "«", () => 0],
      ["Previous", "‹", () => Math.max(0, state.first - pageSize)],
      ["Next", "›", () => Math.min(lastPage(), state.first + pageSize)],
      ["Last", "»", lastPage],
    ].map(([label, sign, target]) => ({
      button: h("button", { "aria-label": label, title: label, onclick: () => turnTo(target()) }, sign),
      target,
    }));

    function turnTo(first) {
      state.first = first;
      const shown = kept.slice(first, first + pageSize);
      fill(
        body,
        shown.map((row) => h("tr", { class: rowClass(row) }, Tables.cells(columns, row))),
      );
      const range = `${Format.number(first + 1)}–${Format.number(first + shown.length)}`;
      fill(place, kept.length ? `${range} of ${Format.number(kept.length)}` : "No row matches");
      // A button that is really disabled would lose the focus.
      for (const { button, target } of turns) button.ariaDisabled = target() === first;
    }

    function download() {
      const address = URL.createObjectURL(new Blob([Tables.csv(columns, kept)], { type: "text/csv" }));
      Page.save(name ?? "table", "csv", address);
      setTimeout(() => URL.revokeObjectURL(address), 60000);
    }

    sort();
    filterBy(state.filter, state.first);
    const label = `Download ${name ?? "the table"} as CSV`;
    const csv = h("button", { class: "quiet download", "aria-label": label, title: label, onclick: download }, "CSV");
    const isPaged = rows.length > pageSize;
    const hasFilter = isPaged || rows.length > Tables.FEW_ROWS || state.filter !== "";
    const pager = h("span", { class: "pager" }, place, isPaged && turns.map((turn) => turn.button), csv);
    const scroller = h(
      "div",
      { class: "scrolls", "data-table": name, onscroll: () => (state.scrolled = scroller.scrollLeft) },
      h("table", { "aria-label": name }, h("thead", {}, h("tr", {}, heads)), body),
    );
    Tables.widths.observe(scroller);
    return h(
      "div",
      { class: "table" },
      hasFilter && h("div", { class: "controls" }, Page.search("Filter rows", filterBy, state.filter), pager),
      scroller,
      !hasFilter && h("div", { class: "table-foot" }, csv),
    );
  },

  sorted(rows, column, descending) {
    function compare(a, b) {
      if (a == null && b == null) return 0;
      if (a == null) return 1;
      if (b == null) return -1;
      const order = column.number ? a - b : Tables.collator.compare(a, b);
      return descending ? -order : order;
    }
    const entries = rows.map((row) => ({ row, value: column.value(row) }));
    entries.sort((a, b) => compare(a.value, b.value));
    return entries.map((entry) => entry.row);
  },

  cells(columns, row) {
    const cells = columns.map((column) => Tables.cell(column, row));
    const troubles = columns.filter((column) => column.trouble?.(row)).map((column) => column.value(row));
    if (troubles.length) cells[0].dataset.trouble = Format.printable(troubles.join(", "));
    return cells;
  },

  cell(column, row) {
    const value = column.value(row);
    let content = value ?? "-";
    if (column.show) {
      content = column.show(value, row);
    } else if (column.number) {
      content = Format.number(value);
    }
    const href = value != null && column.href?.(row);
    if (href) content = h("a", { href }, content);
    if (column.number) return h("td", { class: !column.left && "number" }, content);
    if (column.whole) return h("td", { class: "whole" }, content);
    const title = value?.length > 16 && Format.printable(value);
    return h("td", {}, h("span", { class: "clipped", title }, content));
  },

  /** Return the rows as CSV, after a byte order mark, without which Excel misreads accents. */
  csv(columns, rows) {
    function field(value) {
      if (value == null) return "";
      if (typeof value === "number") return String(value);
      const text = Format.printable(value);
      const isFormula = /^\s*[=+\-@]/.test(text);
      return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
    }
    const titles = columns.map((column) => column.title);
    const records = rows.map((row) => columns.map((column) => (column.csv ?? column.value)(row)));
    return `\ufeff${[titles, ...records].map((values) => `${values.map(field).join(",")}\r\n`).join("")}`;
  },

  markIfWide: (scroller) => scroller.classList.toggle("wide", scroller.scrollWidth > scroller.clientWidth),

  widths: new ResizeObserver((changes) => {
    for (const { target } of changes) {
      if (!target.isConnected) Tables.widths.unobserve(target);
      requestAnimationFrame(() => Tables.markIfWide(target)); // later, since the mark changes the observed size
    }
  }),

  /** Scroll the tables sideways to where the reader had them. They must be in the document. */
  restoreScrolling(holder) {
    for (const scroller of holder.querySelectorAll("[data-table]")) {
      Tables.markIfWide(scroller);
      scroller.scrollLeft = Tables.states.get(scroller.dataset.table)?.scrolled ?? 0;
    }
  },
};
