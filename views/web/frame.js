// What is around each served page: the bar, the range and the moment in the address, and the refreshing.

const Frame = {
  TIMES: ["from", "to", "at"],
  RANGES: {
    "15m": "Last 15 minutes",
    "1h": "Last hour",
    "6h": "Last 6 hours",
    "24h": "Last day",
    "7d": "Last week",
    "30d": "Last 30 days",
    "90d": "Last 90 days",
    "365d": "Last year",
    "0": "All of the archive",
  },
  USUAL_RANGE: "24h",
  OWN_RANGE: "Choose…",

  /** By a page's kind: what makes its content from its data. subjects.js fills it. */
  pages: {},
  data: null,
  shownAt: null, // when that data came
  loads: 0, // so that an answer which was overtaken is dropped
  search: null, // the query of the last load
  timer: null,

  /** By address: what `later` has fetched, as {data} or {problem}. */
  extras: new Map(),

  query: () => new URLSearchParams(location.search),

  /** Return an address with the page's times, and with `more`. */
  address(path, more = {}) {
    const query = new URLSearchParams([...Frame.query()].filter(([name]) => Frame.TIMES.includes(name)));
    for (const [name, value] of Object.entries(more)) query.set(name, value);
    return query.size ? `${path}?${query}` : path;
  },

  /** Change the address's query, of which null removes a part, and show what it then stands for. */
  go(changes) {
    const query = Frame.query();
    for (const [name, value] of Object.entries(changes)) {
      if (value == null) {
        query.delete(name);
      } else {
        query.set(name, value);
      }
    }
    history.pushState(null, "", query.size ? `?${query}` : location.pathname);
    return Frame.load();
  },

  /** Zoom to a range, or with null go back to the one that was zoomed from. */
  zoom(range) {
    const query = Frame.query();
    if (!range) return query.has("to") && Frame.go({ from: Frame.lastRange, to: null });
    const [from, to] = range.map(Math.round);
    const at = Number(query.get("at"));
    return Frame.go({ from, to, at: at >= from && at <= to ? at : null });
  },

  lastRange: null,

  chooseRange() {
    const { start, end, now } = Frame.data?.page.window ?? { start: Date.now() / 1000 - 86400, end: Date.now() / 1000 };
    const field = (time) => h("input", { type: "datetime-local", required: true, value: Format.localTime(time).slice(0, 16) });
    const [from, to] = [field(start), field(Math.min(end, now ?? end))];
    function chosen(event) {
      event.preventDefault();
      document.querySelector("dialog").close();
      Frame.zoom([from, to].map((input) => new Date(input.value) / 1000).sort((a, b) => a - b));
    }
    const fields = [h("label", {}, "From", from), h("label", {}, "to", to), h("button", {}, "Show")];
    Page.dialog("Choose a range", h("form", { class: "controls", onsubmit: chosen }, fields), Page.note(Page.zoneNote()));
  },

  showBar() {
    const query = Frame.query();
    const range = query.get("from") ?? Frame.USUAL_RANGE;
    const isPreset = !query.has("to") && Object.hasOwn(Frame.RANGES, range);
    if (isPreset) Frame.lastRange = query.get("from");
    Frame.menu.value = isPreset ? range : "own";
    Frame.menu.querySelector("[value=own]").hidden = isPreset;
    Frame.home.href = Frame.address("/");
    Frame.metrics.href = Frame.address("/metrics");
    Frame.moment.hidden = !query.has("at");
    fill(Frame.moment, `At ${Format.time(Frame.data?.page.window.at)} ✕`);
  },

  makeBar() {
    function search(event) {
      event.preventDefault();
      location.href = Frame.address("/search", { q: box.value });
    }
    function rangeChanged({ target: { value } }) {
      if (value === Frame.OWN_RANGE) {
        Frame.showBar();
        Frame.chooseRange();
      } else {
        Frame.go({ from: value, to: null, at: null });
      }
    }
    function leaveMoment() {
      Frame.menu.focus(); // the button is about to be hidden
      Frame.go({ at: null });
    }
    const label = "Search jobs, users, hosts and metrics";
    const box = h("input", { type: "search", name: "q", placeholder: label, "aria-label": label, value: Frame.query().get("q") });
    const ranges = Object.entries(Frame.RANGES).sort(([a], [b]) => (a === "0") - (b === "0"));
    Frame.menu = h(
      "select",
      { "aria-label": "Time range", onchange: rangeChanged },
      ranges.map(([value, text]) => h("option", { value }, text)),
      h("option", { value: "own", disabled: true }, "A chosen range"),
      h("option", {}, Frame.OWN_RANGE),
    );
    Frame.home = h("a", { class: "site" }, document.body.dataset.site);
    Frame.metrics = h("a", {}, "Metrics");
    Frame.moment = h("button", { class: "moment", title: "Leave this moment", onclick: leaveMoment });
    Frame.alert = h("div", { class: "alert", role: "alert" });
    const form = h("form", { role: "search", onsubmit: search }, box);
    const when = h("div", { class: "when" }, Frame.moment, Frame.menu);
    document.body.prepend(h("header", { class: "bar" }, h("div", {}, Frame.home, Frame.metrics, form, when)), Frame.alert);
    Frame.showBar();
  },

  /** Say something above the page. The same text is left alone, so that a screen reader says it once. */
  warn(text, isLost = false) {
    if (Frame.alert.textContent === (text ?? "")) return;
    fill(Frame.alert, text && h("p", { class: isLost ? "warning lost" : "warning" }, text));
  },

  staleness({ last, now, is_stale }) {
    if (!is_stale) return null;
    const age = Format.duration(60 * Math.round((now - last) / 60));
    return `The data is stale: the archive's last poll is of ${Format.time(last)}, ${age} ago.`;
  },

  /** A page's title, and the time that it is about. */
  heading({ title, window }, hasRange = true) {
    const moment = window.is_live && !window.is_stale && window.at >= window.now ? "now, and refresh by themselves" : Format.time(window.at);
    const times = hasRange && `${Format.period(window.start, window.end)}. Tables show ${moment}. `;
    return h("header", {}, h("h1", {}, title), Page.note(times, Page.zoneNote()));
  },

  /** Show something that takes longer than its page: `make(data)` once that has come, and until then what it was. */
  later(address, make) {
    Frame.wanted.add(address);
    const { data, problem } = Frame.extras.get(address) ?? {};
    if (problem) return h("p", { class: "warning" }, problem);
    return data ? make(data) : h("p", { class: "note", "aria-busy": "true" }, "Working it out…");
  },

  wanted: new Set(),

  show() {
    const { page } = Frame.data;
    const { start, end, at } = page.window;
    const query = Frame.query();
    Past.range = query.has("to") ? [start, end] : null;
    Past.moment = query.has("at") ? at : null;
    Frame.wanted.clear();
    return Page.show(document.querySelector("main"), Frame.pages[page.kind](Frame.data));
  },

  /** Each part is shown as it comes, so that a slow one holds up no other. */
  async loadExtras(load) {
    for (const address of Frame.extras.keys()) {
      if (!Frame.wanted.has(address)) Frame.extras.delete(address);
    }
    async function loadOne(address) {
      const extra = {};
      try {
        extra.data = await Page.fetched(address);
      } catch (error) {
        extra.problem = `This part can't be shown: ${error.message}.`;
      }
      if (load !== Frame.loads) return;
      Frame.extras.set(address, extra);
      await Frame.show();
    }
    await Promise.all([...Frame.wanted].map(loadOne));
  },

  /** A refusal takes the page's place. If the server is merely away, what was shown stays. */
  failed(error) {
    const isRefusal = error.status === 400 || error.status === 404;
    if (Frame.data && !isRefusal) {
      const cause = error.status ? `The server can't answer: ${error.message}` : "Lost the connection to the server";
      Frame.warn(`${cause}. This is the page of ${Format.time(Frame.shownAt)}; it keeps trying.`, true);
      return;
    }
    const title = error.status === 404 ? "Not found" : "This page can't be shown";
    const back = h("a", { href: location.pathname }, "Try it with the usual range");
    const why = [h("p", { class: "verdict" }, `${titled(error.message)}.`), location.search && Page.note(back)];
    Frame.warn(null);
    fill(document.querySelector("main"), h("header", {}, h("h1", {}, title)), h("section", { class: "refusal" }, why));
  },

  async load() {
    const load = ++Frame.loads;
    Frame.search = location.search;
    clearTimeout(Frame.timer);
    let seconds = Frame.data?.page.refresh_seconds ?? 15;
    try {
      const data = await Page.fetched(document.body.dataset.source + location.search);
      if (load !== Frame.loads) return;
      Frame.shownAt = Date.now() / 1000;
      seconds = data.page.window.is_live ? data.page.refresh_seconds : null;
      Frame.warn(Frame.staleness(data.page.window));
      await Frame.take(data, load);
    } catch (error) {
      if (load !== Frame.loads) return;
      Frame.failed(error);
      if (error.status === 400) seconds = null;
    } finally {
      document.body.removeAttribute("aria-busy");
    }
    if (seconds && load === Frame.loads) Frame.timer = setTimeout(Frame.refresh, 1000 * seconds);
  },

  async take(data, load) {
    const before = Frame.data;
    Frame.data = data;
    Frame.showBar();
    if (data.page.kind === "workflow") {
      await showServedReport(data, before);
      return;
    }
    await Frame.show();
    document.body.removeAttribute("aria-busy");
    await Frame.loadExtras(load);
  },

  /** A page that nobody sees asks for nothing, and one whose menu is open or whose text is marked is left alone. */
  refresh() {
    const isInUse = !getSelection().isCollapsed || document.activeElement.matches("main select:hover");
    if (document.hidden || isInUse) {
      Frame.timer = setTimeout(Frame.refresh, 1000);
    } else {
      Frame.load();
    }
  },

  start() {
    Page.addressOf = (kind, subject) => {
      const name = { manager: subject.endpoint, workflow: subject.id }[kind] ?? subject.name;
      if (!name || /^\.\.?$/.test(name)) return null; // a browser would take those for folders
      if (kind === "search") return Frame.address("/search", { q: name });
      const bare = kind === "user" ? name.split("@")[0] : name;
      return Frame.address(`/${kind}s/${encodeURIComponent(bare.toWellFormed())}`);
    };
    Past.onRange = Frame.zoom;
    Past.onMoment = (at) => Frame.go({ at });
    addEventListener("popstate", () => location.search !== Frame.search && Frame.load());
    Frame.makeBar();
    return Frame.load();
  },
};
