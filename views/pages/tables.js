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
    let sorted = rows, kept = rows, wanted = "", first = 0;
    const body = h("tbody"), pager = h("span", { class: "pager" });
    const heads = columns.map((column, index) =>
      h("th", { class: column.number && !column.left && "number", title: column.help, scope: "col" },
        h("button", { onclick: () => sort(column, heads[index]) }, column.title)));

    function sort(column, head) {
      const before = head.getAttribute("aria-sort"), descending = before ? before === "ascending" : column.number;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const compare = column.number ? (a, b) => a - b : Tables.collator.compare, sign = descending ? -1 : 1;
      sorted = rows
        .map((row) => [column.value(row), row])
        .sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : sign * compare(a, b)))
        .map(([, row]) => row);
      filter(wanted);
    }

    function filter(text) {
      const searched = columns.filter((column) => !column.number);
      const matches = (row) => searched.some((column) => String(column.value(row) ?? "").toLowerCase().includes(text));
      wanted = text;
      kept = text ? sorted.filter(matches) : sorted;
      turnTo(0);
    }

    function cell(column, row) {
      const value = column.value(row);
      const content = column.show ? column.show(value, row) : column.number ? Format.number(value) : (value ?? "-");
      if (column.number) return h("td", { class: !column.left && "number" }, content);
      if (column.whole) return h("td", { class: "whole" }, content);
      return h("td", {}, h("span", { class: "clipped", title: value?.length > 30 && Format.printable(value) }, content));
    }

    const lastPage = () => Math.max(0, Math.ceil(kept.length / pageSize) - 1) * pageSize;
    const place = h("span", { role: "status" });
    const turns = [
      ["First", () => 0],
      ["Previous", () => Math.max(0, first - pageSize)],
      ["Next", () => Math.min(lastPage(), first + pageSize)],
      ["Last", lastPage],
    ].map(([label, target]) => [h("button", { onclick: () => turnTo(target()) }, label), target]);

    function turnTo(row) {
      first = row;
      const shown = kept.slice(first, first + pageSize);
      fill(body, shown.map((one) => h("tr", { class: rowClass(one) }, columns.map((column) => cell(column, one)))));
      const [from, to, all] = [first + 1, first + shown.length, kept.length].map((number) => Format.number(number));
      fill(place, kept.length ? `${from}–${to} of ${all}` : "No row matches");
      for (const [button, target] of turns) button.disabled = target() === first;
    }

    fill(pager, place, turns.map(([button]) => button));
    turnTo(0);
    return h("div", { class: "table" },
      rows.length > pageSize && h("div", { class: "controls" }, Page.search("Filter rows", filter), pager),
      h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, h("tr", {}, heads)), body)));
  },
};
