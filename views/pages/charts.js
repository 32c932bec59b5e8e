// plotly.js, in the page's colours. Use only its SVG traces: a remote desktop often has no WebGL.

const Charts = {
  builders: new Map(),
  source: "",

  /** Starting plotly takes seconds on a slow machine, so that waits for the first chart, and tables show sooner. */
  library() {
    if (Charts.source) {
      const script = document.createElement("script");
      script.text = Charts.source;
      document.head.append(script);
      Charts.source = "";
    }
    return Plotly;
  },

  /** plotly reads tags, entities and %{...} in any text. Every name must pass through here. */
  text: (name) => Format.printable(name).replace(/[&<>%$]/g, (found) => `&#${found.charCodeAt(0)};`),

  /** Hover text: a bold title, and lines below it. */
  hover(title, ...lines) {
    const heading = `<b>${Charts.text(Format.shortened(title, 80))}</b>`;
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

  /**
   * Draw or redraw in an element that is in the document. `build()` gives {traces, layout}, and is called again when
   * the colours change. The buttons are listed, since plotly's own include one that uploads the chart.
   */
  draw(element, build = Charts.builders.get(element)) {
    Charts.builders.set(element, build);
    const { traces, layout } = build();
    const [text, muted, line, card] = ["text", "muted", "line", "card"].map(Charts.colour);
    const font = { family: "system-ui, sans-serif", size: 12, color: text };
    const axis = { gridcolor: line, linecolor: line, zeroline: false, automargin: true };
    element.style.height = `${layout.height ?? 320}px`;
    element.style.overflow = "clip"; // until it is redrawn for a narrower window
    const fullLayout = {
      font,
      paper_bgcolor: card,
      plot_bgcolor: card,
      margin: { l: 50, r: 20, t: 28, b: 40 },
      showlegend: false,
      hovermode: "closest",
      hoverlabel: { bgcolor: card, bordercolor: muted, font, align: "left" },
      modebar: { bgcolor: card, color: muted, activecolor: text },
      ...layout,
      width: element.clientWidth,
      height: layout.height ?? 320,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    };
    return Charts.library().react(element, traces, fullLayout, {
      displaylogo: false,
      modeBarButtons: [["toImage"]],
      showTips: false,
      typesetMath: false,
    });
  },

  /** Free the charts that have left the document, and redraw the others. */
  refresh() {
    for (const element of Charts.builders.keys()) {
      if (element.isConnected) {
        Charts.draw(element);
      } else {
        Plotly.purge(element);
        Charts.builders.delete(element);
      }
    }
  },
};

matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", Charts.refresh);
addEventListener("resize", () => {
  clearTimeout(Charts.resizing);
  Charts.resizing = setTimeout(Charts.refresh, 150);
});
