// Series over time. Where a value was unknown or stale there is a gap, never a zero.

const Past = {
  MOST_LINES: 8,
  HEIGHT: 250,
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
    partial: { colour: "orange", label: "partial: at least this" },
    unknown: { colour: "grey", label: "unknown or stale" },
  },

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

  figure({ times, step }, series, bands, { stacked, percent }) {
    const at = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 23).replace("T", " ");
    // Each sample stands for the time up to halfway to its neighbours.
    const edges = [
      times[0] - step / 2,
      ...times.slice(1).map((time, i) => (time + times[i]) / 2),
      times.at(-1) + step / 2,
    ];
    const traces = series.map((one) => {
      const color = Charts.colour(one.colour);
      const partial = new Set(one.partial);
      const alone = (index) => one.values[index - 1] == null && one.values[index + 1] == null;
      const shape = stacked
        ? {
            type: "bar",
            marker: { color, line: { color, width: 0.5 } },
            offset: times.map((time, i) => 1000 * (edges[i] - time)),
            width: times.map((_, i) => 1000 * (edges[i + 1] - edges[i])),
          }
        : {
            type: "scatter",
            mode: "lines+markers",
            line: { color, width: 2 },
            cliponaxis: false,
            marker: { color, size: times.map((_, index) => (alone(index) ? 6 : 0)), line: { width: 0 } },
          };
      return {
        ...shape,
        x: times.map(at),
        y: one.values,
        name: Charts.text(Format.shortened(one.label, 50)),
        customdata: times.map((_, index) => (partial.has(index) ? "+" : "")),
        hovertemplate: `%{y:${percent ? ".1%" : ","}}%{customdata}`,
      };
    });
    const shapes = bands.map(({ kind, first, last }) => ({
      type: "rect",
      xref: "x",
      yref: "paper",
      x0: at(edges[first]),
      x1: at(edges[last + 1]),
      y0: 0,
      y1: 1,
      fillcolor: Charts.colour(Past.BANDS[kind].colour),
      opacity: 0.2,
      line: { width: 0 },
      layer: "below",
    }));
    const yaxis = Past.yAxis(series, { stacked, percent });
    const xaxis = {
      type: "date",
      range: [at(edges[0]), at(edges.at(-1))],
      hoverformat: "%Y-%m-%d %H:%M:%S UTC",
      nticks: 8,
    };
    const layout = {
      height: Past.HEIGHT,
      barmode: "stack",
      hovermode: "x unified",
      shapes,
      xaxis,
      yaxis,
      margin: { l: 44, r: 12, t: 20, b: 36 },
    };
    return { traces, layout };
  },

  bandKey(kind) {
    const { colour, label } = Past.BANDS[kind];
    const swatch = h("span", { class: "swatch band", style: `background: var(--${colour})` });
    return h("span", { class: "key" }, swatch, label);
  },

  yAxis(series, { stacked, percent }) {
    const highest = Math.max(0, ...series.map((one) => Math.max(0, ...one.values)));
    if (percent) {
      const top = highest > 0.5 ? 1.02 : Math.max(0.05, 1.2 * highest);
      return { tickformat: ".0%", range: [0, top], fixedrange: true };
    }
    const axis = { tickformat: ",d", rangemode: "tozero", fixedrange: true };
    if (highest < 6 && !stacked) axis.range = [0, 6]; // so that the ticks are whole numbers
    return axis;
  },

  /**
   * A chart with a title and a key. `choices` is a Map from what a menu offers to its labelled series. The options are
   * `stacked`, `percent`, and `fleeting` for subjects that come and go, whose gaps are not shaded as unknown.
   */
  chart(history, title, choices, options = {}) {
    if (!choices.size) return null;
    const plot = h("div", { class: "chart", style: `height: ${Past.HEIGHT}px` });
    const key = h("div", { class: "controls" });
    const names = [...choices.keys()];
    function show(index) {
      const series = choices.get(names[index]);
      const bands = Past.bands(history.times.length, series).filter(
        ({ kind }) => !options.fleeting || kind === "partial",
      );
      const bandKinds = Object.keys(Past.BANDS).filter((kind) => bands.some((band) => band.kind === kind));
      fill(
        key,
        series.map((one) => h("span", { class: "key" }, Page.swatch(one.colour), Format.shortened(one.label, 60))),
        series[0]?.among > series.length &&
          h("span", { class: "stale" }, `the highest ${series.length} of ${series[0].among}`),
        bandKinds.map(Past.bandKey),
      );
      return Charts.draw(plot, () => Past.figure(history, series, bands, options));
    }
    const menu =
      names.length > 1
        ? h(
            "select",
            { "aria-label": title, onchange: (event) => show(event.target.selectedIndex) },
            names.map((name) => h("option", {}, Format.shortened(name, 70))),
          )
        : h("span", { class: "note" }, Format.shortened(names[0], 70));
    Past.undrawn.push(() => show(menu.selectedIndex ?? 0));
    return h("div", {}, h("div", { class: "chart-head" }, h("h3", {}, title), menu), plot, key);
  },

  /** For each chart, what draws it once it is in the document. */
  undrawn: [],
};
