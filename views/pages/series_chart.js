// One chart of Past.chart: its traces, and reading and zooming it by pointer, finger and keyboard.

function seriesChart(firstTitle) {
  let title = firstTitle;
  const HELP = "← → read values; with Shift, then Enter, choose a range. + and − zoom; Esc shows all.";
  const LEAST_DRAG = 6; // pixels; less is a click
  let history;
  let choices;
  let options;
  let chosen; // the menu's choice
  let edges; // each sample stands for the time up to halfway to its neighbours
  let at = null; // the index of the sample that is being read
  let anchor = null; // the index where a range that is being chosen began
  let pressedAt = null; // where the mouse's button went down
  let slot; // where the plot goes in the newest holder
  let key;
  let back;

  const plot = Charts.area(
    title,
    {
      ArrowLeft: (event) => step(event, at - 1),
      ArrowRight: (event) => step(event, at + 1),
      PageUp: (event) => step(event, at - 10),
      PageDown: (event) => step(event, at + 10),
      Home: (event) => step(event, 0),
      End: (event) => step(event, Infinity),
      Enter: choose,
      "+": () => zoomBy(0.5),
      "=": () => zoomBy(0.5),
      "-": () => zoomBy(2),
      Escape: () => Past.onRange(null),
    },
    HELP,
  );
  plot.classList.add("chart");
  plot.style.height = `${Past.HEIGHT}px`;
  const cursor = h("div", { class: "cursor", hidden: true });
  const readout = h("div", { class: "readout", role: "status" });
  const frame = h("div", { class: "frame" }, plot, cursor, readout, h("p", { class: "keys" }, HELP));

  const series = () => choices.get(chosen);
  const range = () => Past.range ?? [edges[0], edges.at(-1)];
  const innerWidth = () => plot.clientWidth - Past.MARGIN.l - Past.MARGIN.r;

  function pixelOf(time) {
    const [from, to] = range();
    return Past.MARGIN.l + (innerWidth() * (time - from)) / (to - from);
  }

  /** Return the index of the sample in view that is nearest to an index. */
  function inView(index) {
    const [from, to] = range();
    const first = history.times.findIndex((time) => time >= from);
    const last = history.times.findLastIndex((time) => time <= to);
    return Math.max(0, Math.min(last, Math.max(first, index)));
  }

  function indexUnder(event) {
    const [from, to] = range();
    const share = (event.clientX - plot.getBoundingClientRect().left - Past.MARGIN.l) / innerWidth();
    const time = from + share * (to - from);
    return inView(edges.findLastIndex((edge) => edge <= time));
  }

  function valueAt(one, index) {
    const form = options.percent ? (share) => Format.percent(share, 1) : (options.format ?? Format.number);
    return figure({ value: one.values[index], partial: one.partial.includes(index) }, form);
  }

  /** Show the values of a sample, and the range from the anchor to it. Null hides them. */
  function read(index) {
    at = index;
    cursor.hidden = index == null;
    if (index == null) {
      anchor = null;
      fill(readout);
      return;
    }
    const times = [history.times[anchor ?? index], history.times[index]].sort((a, b) => a - b);
    const [left, right] = times.map(pixelOf);
    cursor.style.cssText = `left: ${left}px; width: ${right - left}px; top: ${Past.MARGIN.t}px; bottom: ${Past.MARGIN.b}px`;
    readout.classList.toggle("left", pixelOf(history.times[index]) > plot.clientWidth / 2);
    fill(
      readout,
      h("b", {}, left < right ? Format.period(...times) : Format.time(times[0])),
      series().map((one) => h("div", {}, Page.key(one.colour, Format.shortened(one.label, 32)), valueAt(one, index))),
    );
  }

  function step(event, index) {
    anchor = event.shiftKey ? (anchor ?? at) : null;
    read(inView(index));
  }

  /** Zoom to the range that is marked, or else choose the moment. */
  function choose() {
    const [first, last] = [anchor ?? at, at].sort((a, b) => a - b);
    anchor = null;
    if (at == null) return;
    if (first < last) {
      Past.onRange([history.times[first], history.times[last]]);
    } else {
      Past.onMoment?.(history.times[at]);
    }
  }

  function zoomBy(factor) {
    const [from, to] = range();
    const middle = history.times[at] ?? (from + to) / 2;
    const length = Math.max(2 * history.step, factor * (to - from));
    if (length >= edges.at(-1) - edges[0]) {
      Past.onRange(null);
      return;
    }
    const start = Math.max(edges[0], Math.min(middle - length / 2, edges.at(-1) - length));
    Past.onRange([Math.floor(start), Math.ceil(start + length)]);
  }

  // A finger that moves is left to the browser, which scrolls. A tap comes as a click.
  plot.addEventListener("pointerdown", (event) => {
    if (event.pointerType !== "mouse" || event.button !== 0) return;
    plot.setPointerCapture(event.pointerId);
    pressedAt = event;
  });
  plot.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "mouse") return;
    const isDrag = event.buttons === 1 && pressedAt && Math.abs(event.clientX - pressedAt.clientX) >= LEAST_DRAG;
    anchor = isDrag ? indexUnder(pressedAt) : null;
    read(indexUnder(event));
  });
  plot.addEventListener("click", (event) => {
    pressedAt = null;
    read(indexUnder(event));
    choose();
  });
  plot.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse") read(null);
  });
  plot.addEventListener("focus", () => {
    if (plot.matches(":focus-visible")) read(inView(at ?? Infinity));
  });
  plot.addEventListener("focusout", () => {
    // A refresh moves the plot, and gives it the focus again at once.
    queueMicrotask(() => document.activeElement === plot || read(null));
  });

  function trace(one) {
    const { times } = history;
    const color = Charts.colour(one.colour);
    const points = { x: times, y: one.values, name: Charts.text(Format.shortened(one.label, 50)) };
    if (options.stacked) {
      const offset = times.map((time, index) => edges[index] - time);
      const width = times.map((_, index) => edges[index + 1] - edges[index]);
      const line = { color, width: one.values.map((value) => (value ? 0.5 : 0)) }; // it closes the seams between bars
      return { ...points, type: "bar", marker: { color, line }, offset, width };
    }
    // A value between two gaps has no line, so it gets a dot.
    const isAlone = (index) => one.values[index - 1] == null && one.values[index + 1] == null;
    const size = times.map((_, index) => (isAlone(index) ? 6 : 0));
    return {
      ...points,
      type: "scatter",
      mode: one.values.some((value, index) => value != null && isAlone(index)) ? "lines+markers" : "lines",
      line: { color, width: one.dashed ? 1.5 : 2, dash: one.dashed ? "dash" : "solid" },
      marker: { color, size, line: { width: 0 } },
    };
  }

  function bands() {
    const all = Past.bands(history.times.length, series());
    return options.fleeting ? all.filter(({ kind }) => kind === "partial") : all;
  }

  function keyEntries() {
    const kinds = new Set(bands().map((band) => band.kind));
    return [...series(), ...[...kinds].map((kind) => Past.BANDS[kind])];
  }

  function build() {
    const [from, to] = range();
    const fullHeight = { xref: "x", yref: "paper", y0: 0, y1: 1 };
    const shapes = bands().map(({ kind, first, last }) => ({
      ...fullHeight,
      type: "rect",
      x0: edges[first],
      x1: edges[last + 1],
      fillcolor: Charts.colour(Past.BANDS[kind].colour),
      line: { width: 0 },
      layer: "below",
    }));
    if (Past.moment != null) {
      const line = { color: Charts.colour("text"), width: 1.5, dash: "dot" };
      shapes.push({ ...fullHeight, type: "line", x0: Past.moment, x1: Past.moment, line });
    }
    const ticks = Past.timeTicks(from, to, Math.max(3, innerWidth() / 80));
    const xaxis = { type: "linear", range: [from, to], showgrid: false, automargin: false, tickangle: 0, ...ticks };
    const yaxis = Past.yAxis(series(), options);
    return {
      traces: series().map(trace),
      layout: { height: Past.HEIGHT, margin: { ...Past.MARGIN }, barmode: "stack", shapes, xaxis, yaxis },
      title: `${title}: ${Format.shortened(chosen, 50)}, ${Format.period(from, to)}`,
      key: keyEntries(),
      still: true,
    };
  }

  function showKey() {
    const among = series()[0]?.among;
    back.hidden = !Past.range;
    fill(
      key,
      keyEntries().map(({ label, colour }) => Page.key(colour, Format.shortened(label, 48))),
      among > series().length && h("span", { class: "stale" }, `the highest ${series().length} of ${among}`),
    );
  }

  function draw() {
    showKey();
    if (at != null) read(inView(at));
    return Charts.draw(plot, build);
  }

  function menu() {
    const names = [...choices.keys()];
    if (names.length === 1) return h("span", { class: "note" }, Format.shortened(chosen, 70));
    function changed(event) {
      chosen = names[event.target.selectedIndex];
      draw();
    }
    const entries = names.map((name) => h("option", { selected: name === chosen }, Format.shortened(name, 70)));
    return h("select", { "aria-label": Format.printable(title), onchange: changed }, entries);
  }

  function zoomOut() {
    plot.focus(); // the button is about to be hidden
    Past.onRange(null);
  }

  /** Take new data, and return the element for it. The plot stays where it is until `attach`. */
  function holder(newTitle, newHistory, newChoices, newOptions) {
    title = newTitle;
    plot.ariaLabel = Format.printable(title);
    history = newHistory;
    choices = newChoices;
    options = newOptions;
    if (!choices.has(chosen)) [chosen] = choices.keys();
    const { times, step } = history;
    const between = times.slice(1).map((time, index) => (time + times[index]) / 2);
    edges = [times[0] - step / 2, ...between, times.at(-1) + step / 2];
    slot = h("div");
    key = h("div", { class: "controls legend" });
    back = h("button", { onclick: zoomOut }, "Zoom out");
    const closer = h("button", { class: "quiet for-touch", onclick: () => zoomBy(0.5) }, "Zoom in");
    const tools = h("span", { class: "tools" }, back, closer, Charts.downloadButton(plot));
    showKey();
    return h("div", {}, h("div", { class: "chart-head" }, h("h3", {}, title), menu(), tools), slot, key);
  }

  return { holder, draw, attach: () => slot.replaceWith(frame), isShown: () => frame.isConnected };
}
