// Series over time. Where a value was unknown or stale there is a gap, never a zero.
//
// All these charts of a page share one range. A server keeps it in the URL by setting Past.onRange, and lets the reader
// choose a moment by setting Past.onMoment and Past.moment.

const Past = {
  MOST_LINES: 8,
  HEIGHT: 210,
  MARGIN: { l: 48, r: 12, t: 8, b: 36 },
  PALETTE: ["blue", "orange", "green", "purple", "teal", "yellow", "red", "navy"],
  COLOURS: {
    claimed: "blue",
    free: "pale-blue",
    draining: "yellow",
    retiring: "purple",
    stranded: "red",
    matched: "teal",
    backfill: "green",
    owner: "navy",
    offline: "grey",
    unhealthy: "orange",
    running: "blue",
    idle: "yellow",
    waiting: "pale-blue",
    held: "orange",
    succeeded: "green",
    done: "green",
    failed: "red",
  },
  BANDS: {
    partial: { colour: "partial-band", label: "partial: at least this" },
    unknown: { colour: "unknown-band", label: "unknown or stale" },
  },

  /** The [from, to] that the reader zoomed in to, or null for all of the history. */
  range: null,

  /** Called with the [from, to] that the reader chose, or with null for the way back. */
  onRange(range) {
    Past.range = range;
    for (const chart of Past.charts.values()) chart.draw();
  },

  /** The time that the charts mark, if any. */
  moment: null,

  /** If set, it is called with the time of the sample that the reader chose. */
  onMoment: null,

  /** By title. A chart outlives a refresh, so that it doesn't flicker or lose its menu's choice. */
  charts: new Map(),
  undrawn: [],

  /** The series of a kind, and of one subject if that is given. */
  of: (history, kind, subject) =>
    history.series.filter((one) => one.kind === kind && (subject === undefined || one.subject === subject)),

  subjects: (history, kind) => [...new Set(Past.of(history, kind).map((one) => one.subject))],

  /** Label series by their names, which have colours of their own. */
  byName: (series) => series.map((one) => ({ ...one, label: one.name, colour: Past.COLOURS[one.name] ?? "grey" })),

  /** Label the series that reach highest by their subjects. */
  bySubject(series) {
    const peak = (one) => Math.max(0, ...one.values);
    const kept = [...series].sort((a, b) => peak(b) - peak(a)).slice(0, Past.MOST_LINES);
    return series
      .filter((one) => kept.includes(one))
      .map((one, index) => ({ ...one, label: one.subject, colour: Past.PALETTE[index], among: series.length }));
  },

  /** Runs of samples that are partial, or unknown in every series, as {kind, first, last}. */
  bands(count, series) {
    const partial = new Set(series.flatMap((one) => one.partial));
    const runs = [];
    for (let index = 0; index < count; index++) {
      const isUnknown = series.every((one) => one.values[index] == null);
      if (!isUnknown && !partial.has(index)) continue;
      const kind = isUnknown ? "unknown" : "partial";
      const run = runs.at(-1);
      if (run?.kind === kind && run.last === index - 1) {
        run.last = index;
      } else {
        runs.push({ kind, first: index, last: index });
      }
    }
    return runs;
  },

  /** Return the ticks of a time axis, at round times in the reader's zone. */
  timeTicks(from, to, most) {
    const DAY = 86400;
    const steps = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY, 7 * DAY];
    const least = (to - from) / most;
    const step = steps.find((size) => size >= least);
    const months = [1, 2, 3, 6].find((count) => count * 31 * DAY >= least) ?? 12 * Math.ceil(least / (366 * DAY));
    const start = new Date(from * 1000);
    const [year, month, day] = [start.getFullYear(), start.getMonth(), start.getDate()];
    // Counted on the calendar, so that ticks stay round when the clocks change.
    const nth = (n) => (step ? new Date(year, month, day, 0, 0, n * step) : new Date(year, n * months)) / 1000;
    const secondOfDay = 3600 * start.getHours() + 60 * start.getMinutes();
    const tickvals = [];
    for (let n = step ? Math.floor(secondOfDay / step) : 0; nth(n) <= to; n++) {
      if (nth(n) >= from && !tickvals.includes(nth(n))) tickvals.push(nth(n));
    }
    const texts = tickvals.map(Format.localTime);
    const ticktext = texts.map((text, index) => {
      const date = text.slice(0, 10);
      if (!step) return text.slice(0, 7);
      if (step >= DAY) return date;
      const clock = text.slice(11, step < 60 ? 19 : 16);
      return texts[index - 1]?.startsWith(date) ? clock : `${clock}<br>${date}`;
    });
    return { tickvals, ticktext };
  },

  yAxis(series, { stacked, percent }) {
    const values = series.flatMap((one) => one.values).filter((value) => value != null);
    const highest = values.reduce((most, value) => Math.max(most, value), 0);
    const axis = { rangemode: "tozero", automargin: false, nticks: 6, ticklabelstandoff: 4 };
    if (percent) {
      const top = highest > 0.5 ? Math.max(1.02, highest) : Math.max(0.05, 1.2 * highest);
      return { ...axis, tickformat: ".0%", range: [0, top] };
    }
    axis.tickformat = highest >= 10000 ? "~s" : ",~g";
    const areFew = values.every((value) => Number.isInteger(value) && value >= 0 && value < 4);
    if (areFew && !stacked) axis.range = [0, 4.2]; // so that the ticks are whole numbers
    return axis;
  },

  /** Say how to use the charts. A page says so once. */
  hint() {
    const choosing = Past.onMoment ? ", and click it to choose a moment" : "";
    return `Drag across a chart to zoom all of them${choosing}.`;
  },

  /**
   * A chart with a title and a key, which Page.show draws. `history` is {times, step}. `choices` is a Map from what a
   * menu offers to its series, each {label, colour, values, partial, dashed?}. The options are `stacked`, `percent`,
   * `format(value)`, `fleeting` for subjects that come and go, whose gaps are not shaded as unknown, and an `id` where
   * two charts have one title.
   */
  chart(history, title, choices, options = {}) {
    if (!choices.size || !history.times.length) return null;
    const id = options.id ?? title;
    if (!Past.charts.has(id)) Past.charts.set(id, seriesChart(title));
    const chart = Past.charts.get(id);
    Past.undrawn.push(chart);
    return chart.holder(title, history, choices, options);
  },

  async drawNew() {
    const charts = Past.undrawn.splice(0);
    for (const chart of charts) chart.attach();
    for (const [id, chart] of Past.charts) {
      if (!chart.isShown()) Past.charts.delete(id);
    }
    Charts.sweep();
    for (const chart of charts) {
      await Page.pause();
      await chart.draw();
    }
  },
};
