// Tables that sort, filter and page. Only one page of rows is ever in the document.

const Tables = {
  collator: new Intl.Collator("en", { numeric: true }),

  /**
   * A column is {title, value(row), number?, left?, whole?, show?(value, row), help?}. `value` is what sorts, with null
   * last, and what the filter searches if it is no number. `show` gives the cell's text or element. A long text is cut,
   * or with `whole` wrapped.
   */
  make(columns, rows, { pageSize = 25, empty = "None.", rowClass = () => null } = {}) {
    if (!rows.length) return Page.note(empty);
    let sorted = rows;
    let kept = rows; // those that pass the filter
    let filterText = "";
    let first = 0; // the index of the page's first row
    const body = h("tbody");
    const pager = h("span", { class: "pager" });
    const heads = columns.map((column, index) =>
      h(
        "th",
        { class: column.number && !column.left && "number", title: column.help, scope: "col" },
        h("button", { onclick: () => sort(column, heads[index]) }, column.title),
      ),
    );

    function sort(column, head) {
      // A first click puts the largest numbers first, or names in alphabetical order. A second reverses that.
      const before = head.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : column.number;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      function compare(a, b) {
        if (a == null && b == null) return 0;
        if (a == null) return 1;
        if (b == null) return -1;
        const order = column.number ? a - b : Tables.collator.compare(a, b);
        return descending ? -order : order;
      }
      const entries = rows.map((row) => ({ row, value: column.value(row) }));
      entries.sort((a, b) => compare(a.value, b.value));
      sorted = entries.map((entry) => entry.row);
      filter(filterText);
    }

    function filter(text) {
      const searched = columns.filter((column) => !column.number);
      const matches = (row) =>
        searched.some((column) =>
          String(column.value(row) ?? "")
            .toLowerCase()
            .includes(text),
        );
      filterText = text;
      kept = text ? sorted.filter(matches) : sorted;
      turnTo(0);
    }

    function contentOf(column, value, row) {
      if (column.show) return column.show(value, row);
      if (column.number) return Format.number(value);
      return value ?? "-";
    }

    function cell(column, row) {
      const value = column.value(row);
      const content = contentOf(column, value, row);
      if (column.number) return h("td", { class: !column.left && "number" }, content);
      if (column.whole) return h("td", { class: "whole" }, content);
      return h(
        "td",
        {},
        h("span", { class: "clipped", title: value?.length > 30 && Format.printable(value) }, content),
      );
    }

    const lastPage = () => Math.max(0, Math.ceil(kept.length / pageSize) - 1) * pageSize;
    const place = h("span", { role: "status" });
    const turns = [
      ["First", () => 0],
      ["Previous", () => Math.max(0, first - pageSize)],
      ["Next", () => Math.min(lastPage(), first + pageSize)],
      ["Last", lastPage],
    ].map(([label, target]) => ({ button: h("button", { onclick: () => turnTo(target()) }, label), target }));

    function turnTo(row) {
      first = row;
      const shown = kept.slice(first, first + pageSize);
      fill(
        body,
        shown.map((one) =>
          h(
            "tr",
            { class: rowClass(one) },
            columns.map((column) => cell(column, one)),
          ),
        ),
      );
      const range = `${Format.number(first + 1)}–${Format.number(first + shown.length)}`;
      fill(place, kept.length ? `${range} of ${Format.number(kept.length)}` : "No row matches");
      for (const { button, target } of turns) button.disabled = target() === first;
    }

    fill(
      pager,
      place,
      turns.map((turn) => turn.button),
    );
    turnTo(0);
    return h(
      "div",
      { class: "table" },
      rows.length > pageSize && h("div", { class: "controls" }, Page.search("Filter rows", filter), pager),
      h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, h("tr", {}, heads)), body)),
    );
  },
};
