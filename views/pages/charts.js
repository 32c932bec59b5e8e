// plotly.js, in the page's colours. Use only its SVG traces: a remote desktop often has no WebGL.
//
// For values over time, call Past.chart in series.js. For another chart, make its element with Charts.area, which takes
// the keys, put that and a Charts.downloadButton in the document, and call Charts.draw. Pass every name in a trace
// through Charts.text, and use no tag but <br>: plotly styles the others in a way that the policy refuses.

const Charts = {
  builders: new Map(),
  loading: null,

  /** Starting plotly takes seconds on a slow machine, so that waits for the first chart, and tables show sooner. */
  library() {
    Charts.loading ??= Charts.load();
    return Charts.loading;
  },

  async load() {
    const script = document.createElement("script");
    const { library } = document.body.dataset;
    if (!library) {
      script.text = await Page.unpacked("packed-library");
      document.head.append(script);
      return;
    }
    await new Promise((loaded, failed) => {
      script.src = library;
      script.onload = loaded;
      script.onerror = () => {
        Charts.loading = null; // so that the next refresh tries again
        failed(new Error("the chart library could not be fetched"));
      };
      document.head.append(script);
    });
  },

  /**
   * Make a chart's element. `keys` maps the names of keys, such as "ArrowLeft", to what they do, and `help` tells of
   * them while the chart has the keyboard's focus.
   */
  area(label, keys, help) {
    function pressed(event) {
      if (event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
      event.preventDefault();
      keys[event.key](event);
    }
    const element = h("div", {
      class: "plot",
      tabindex: 0,
      role: "application",
      "aria-roledescription": "chart",
      "aria-label": Format.printable(label),
      "aria-description": help,
      onkeydown: pressed,
    });
    // plotly would take a swipe for a zoom. Kept from it, a swipe scrolls the page, and a tap comes as a click.
    element.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    return element;
  },

  /**
   * Make the element of a chart of bars, in a frame in which the keyboard reads them. `items()` gives those in view, each
   * {describe(), open()}. `more` are further keys, which get the item that is being read, and `moreHelp` tells of them.
   */
  readable(label, items, more = {}, moreHelp = "") {
    const help = `↑ ↓ read the bars, and Enter opens one. ${moreHelp}`;
    const readout = h("div", { class: "readout lines", role: "status" });
    let at = -1;
    function read(index) {
      const all = items();
      at = Math.max(0, Math.min(all.length - 1, index));
      const lines = all[at]?.describe().filter(Boolean) ?? [];
      fill(readout, lines.map((line) => h("div", {}, Format.shortened(line, 300))));
    }
    const keys = {
      ArrowDown: () => read(at + 1),
      ArrowUp: () => read(at - 1),
      PageDown: () => read(at + 10),
      PageUp: () => read(at - 10),
      Home: () => read(0),
      End: () => read(Infinity),
      Enter: () => items()[at]?.open(),
    };
    for (const [key, act] of Object.entries(more)) {
      keys[key] = async () => {
        const item = items()[at];
        await act(item);
        read(items().indexOf(item));
      };
    }
    const element = Charts.area(label, keys, help);
    element.addEventListener("focus", () => element.matches(":focus-visible") && read(at));
    element.addEventListener("blur", () => fill(readout));
    return { element, frame: h("div", { class: "frame" }, element, readout, h("p", { class: "keys" }, help)) };
  },

  /** plotly reads tags, entities and %{...} in any text. Every name must pass through here. */
  text: (name) => Format.printable(name).replace(/[&<>%$]/g, (found) => `&#${found.charCodeAt(0)};`),

  /** Hover text: a title, and lines below it. */
  hover(title, ...lines) {
    const heading = Charts.text(Format.shortened(title, 80));
    const details = lines.filter(Boolean).map((line) => Charts.text(Format.shortened(line, 100)));
    return [heading, ...details].join("<br>");
  },

  colour: (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim(),

  /** An axis's ticks at round durations. */
  durationTicks(from, to, most = 8) {
    const steps = [0.01, 0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
    const least = (to - from) / most;
    const step = steps.find((size) => size >= least) ?? Math.ceil(least / 86400) * 86400;
    const first = Math.ceil(from / step);
    const tickvals = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
    return { tickvals, ticktext: tickvals.map(Charts.exactDuration) };
  },

  /** Format seconds in all the units that they need, so that neighbouring ticks differ. */
  exactDuration(seconds) {
    const size = Math.round(Math.abs(seconds) * 100) / 100;
    const amounts = {
      d: Math.floor(size / 86400),
      h: Math.floor((size % 86400) / 3600),
      min: Math.floor((size % 3600) / 60),
      s: Number((size % 60).toFixed(2)),
    };
    const parts = [];
    for (const [unit, amount] of Object.entries(amounts)) {
      if (amount) parts.push(`${amount} ${unit}`);
    }
    const sign = seconds < 0 ? "-" : "";
    return sign + (parts.join(" ") || "0");
  },

  /** Complete a layout with the page's colours and type. */
  styled(layout) {
    const [text, muted, line, card] = ["text", "muted", "line", "card"].map(Charts.colour);
    const font = { family: "system-ui, sans-serif", size: 11, color: muted };
    const axis = { gridcolor: line, linecolor: line, zeroline: false, automargin: true };
    return {
      font,
      paper_bgcolor: card,
      plot_bgcolor: card,
      margin: { l: 50, r: 20, t: 8, b: 40 },
      height: 320,
      showlegend: false,
      hovermode: "closest",
      hoverlabel: { bgcolor: card, bordercolor: muted, font: { ...font, size: 12, color: text }, align: "left" },
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    };
  },

  /**
   * Draw or redraw in an element that is in the document. `build()` gives {traces, layout, title, key, still?}, and is
   * called again when the colours or the width change. The title and the key, a list of {label, colour}, are for a
   * download. A still chart leaves the pointer to its caller.
   */
  async draw(element, build = Charts.builders.get(element)) {
    Charts.builders.set(element, build);
    await Charts.library();
    if (!element.isConnected) return;
    const { traces, layout, still = false } = build();
    const fullLayout = { ...Charts.styled(layout), width: element.clientWidth };
    element.style.height = `${fullLayout.height}px`;
    // The bar of buttons stays off, since plotly's own include one that uploads the chart.
    const settings = { displayModeBar: false, showTips: false, typesetMath: false, staticPlot: still };
    await Plotly.react(element, traces, fullLayout, settings);
  },

  /** Return a chart as a figure that stands alone, with its title and its key. */
  standalone(element) {
    const { traces, layout, title, key } = Charts.builders.get(element)();
    const entries = key.map(({ label, colour }) => ({
      type: "scatter",
      mode: "markers",
      x: [null],
      y: [null],
      name: Charts.text(Format.shortened(label, 50)),
      marker: { color: Charts.colour(colour), symbol: "square", size: 12 },
    }));
    const styled = Charts.styled(layout);
    const font = { size: 15, color: Charts.colour("text") };
    return {
      data: [...traces.map((trace) => ({ ...trace, showlegend: false })), ...entries],
      layout: {
        ...styled,
        title: { text: Charts.text(Format.shortened(title, 130)), font, x: 0.01, y: 1, yanchor: "top", pad: { t: 16 } },
        showlegend: true,
        legend: { traceorder: "normal" },
        margin: { ...styled.margin, t: 48 },
        width: 1200,
        height: Math.max(360, styled.height + 40),
      },
    };
  },

  downloadButton(element) {
    async function download() {
      await Charts.library();
      const figure = Charts.standalone(element);
      const { width, height } = figure.layout;
      const picture = await Plotly.toImage(figure, { format: "png", width, height, scale: 2 });
      Page.save(element.ariaLabel, "png", picture);
    }
    const label = `Download ${element.ariaLabel} as PNG`;
    return h("button", { class: "quiet download", "aria-label": label, title: label, onclick: download }, "PNG");
  },

  /** Free the charts that have left the document. */
  sweep() {
    for (const element of Charts.builders.keys()) {
      if (element.isConnected) continue;
      window.Plotly?.purge(element);
      Charts.builders.delete(element);
    }
  },

  refresh() {
    Charts.sweep();
    for (const element of Charts.builders.keys()) Charts.draw(element);
  },
};

matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", Charts.refresh);
addEventListener("resize", () => {
  clearTimeout(Charts.resizing);
  Charts.resizing = setTimeout(Charts.refresh, 150);
});
