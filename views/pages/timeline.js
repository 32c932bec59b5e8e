// Bars on rows against time, for any number of them. What is too fine to see is merged, and parts again on zooming in.

/**
 * `content()` gives {labels, layers, items, striped?, sampled?}: a label for each row; layers {name, label, colour,
 * height}, bottom first; and items {row, start, end, bars(layer name): [[start, length]], outline?, describe(), open()}.
 */
function timeline(title, content, axisTitle) {
  const MOST_ITEMS = 500;
  const MOST_BANDS = 110;
  const MOST_LABELS = 60;
  const STEPS = 150;
  const keys = {
    "+": (item) => zoomBy(0.5, item),
    "=": (item) => zoomBy(0.5, item),
    "-": (item) => zoomBy(2, item),
    ArrowLeft: () => pan(-0.25),
    ArrowRight: () => pan(0.25),
    Escape: () => zoom(null),
  };
  let inView = []; // the items, by row
  const { element, frame } = Charts.readable(title, () => inView, keys, "+ and − zoom, ← → move; Esc shows all.");
  const reset = h("button", { onclick: zoomOut }, "Zoom out");
  const status = h("span", { role: "status" });
  let shown; // what `content` last gave
  let zoomed = null; // the area that the reader chose, if any
  let area; // what is in view: {from, to} in seconds, and {top, bottom} in rows
  let clicks = []; // for each outline that is drawn, what a click on it does

  function wholeArea() {
    const start = shown.items.reduce((least, item) => Math.min(least, item.start), 0);
    const end = shown.items.reduce((most, item) => Math.max(most, item.end), start + 1);
    const margin = (end - start) / 200;
    return { from: start - margin, to: end + margin, top: -0.5, bottom: Math.max(1, shown.labels.length) - 0.5 };
  }

  /** `pieces` are {middle, start, end}. None is drawn too thin to see. */
  function trace(name, pieces, width, marker, more = { hoverinfo: "skip" }) {
    const thinnest = (area.to - area.from) / 500;
    const base = pieces.map((piece) => Math.max(piece.start, area.from));
    const x = pieces.map((piece, index) => Math.max(thinnest, Math.min(piece.end, area.to) - base[index]));
    return {
      type: "bar",
      orientation: "h",
      name,
      base,
      x,
      y: pieces.map((piece) => piece.middle),
      width,
      marker,
      ...more,
    };
  }

  /** Join the pieces of a band of rows that touch, or nearly. */
  function merged(pieces, rowsInBand) {
    const gap = (area.to - area.from) / STEPS;
    const found = [];
    for (const piece of pieces) {
      piece.middle = Math.floor(piece.middle / rowsInBand) * rowsInBand + (rowsInBand - 1) / 2;
    }
    for (const { middle, start, end, item } of pieces.sort((a, b) => a.middle - b.middle || a.start - b.start)) {
      const last = found.at(-1);
      if (last?.middle === middle && start <= last.end + gap) {
        last.end = Math.max(last.end, end);
        last.items.push(item);
      } else {
        found.push({ middle, start, end, items: [item] });
      }
    }
    return found;
  }

  function piecesOf(items, { name }) {
    return items
      .flatMap(({ row, bars }) => bars(name).map(([start, length]) => ({ middle: row, start, end: start + length })))
      .filter((piece) => piece.end >= area.from && piece.start <= area.to);
  }

  const extents = (items) => items.map((item) => ({ middle: item.row, start: item.start, end: item.end, item }));
  const painted = (layer) => ({ color: Charts.colour(layer.colour), line: { width: 0 } });

  function singleTraces(items, rows) {
    const colours = { red: Charts.colour("red"), orange: Charts.colour("orange") };
    const card = Charts.colour("card");
    const line = {
      color: items.map((item) => colours[item.outline] ?? card),
      width: items.map((item) => (item.outline ? 2 : 0.6) / (rows > 80 ? 2 : 1)),
    };
    clicks = items.map((item) => item.open);
    return [
      ...shown.layers.map((layer) => trace(layer.name, piecesOf(items, layer), layer.height, painted(layer))),
      trace(
        "outline",
        extents(items),
        0.8,
        { color: "transparent", line },
        {
          hoverinfo: "text",
          hovertext: items.map((item) => Charts.hover(...item.describe())),
        },
      ),
    ];
  }

  function bandTraces(items, rows) {
    const size = Math.ceil(rows / MOST_BANDS);
    const bands = merged(extents(items), size);
    const span = area.to - area.from;
    const marks = ["orange", "red"].map((colour) => {
      const ends = items.filter((item) => item.outline === colour && item.end <= area.to);
      const cell = (item) => `${Math.floor(item.row / size)} ${Math.round((item.end / span) * 30)}`;
      // Ends that are near each other share one dot.
      const byCell = new Map(ends.map((item) => [cell(item), item]));
      const kept = [...byCell.values()];
      return {
        type: "scatter",
        mode: "markers",
        name: colour,
        hoverinfo: "skip",
        marker: { color: Charts.colour(colour), size: 4 },
        x: kept.map((item) => item.end),
        y: kept.map((item) => item.row),
      };
    });
    clicks = bands.map((band) => (band.items.length === 1 ? band.items[0].open : () => zoomTowards(band, size)));
    const hovertext = bands.map(({ items }) => {
      if (items.length === 1) return Charts.hover(...items[0].describe());
      const failed = items.filter((item) => item.outline === "red").length;
      const title = `${Format.count(items.length, "attempt")}, ${Format.number(failed)} failed`;
      return Charts.hover(title, `near ${shown.labels[items[0].row]}`, "Click to zoom in");
    });
    // Merged, the top layer's short bars would hide all others. So one row stands for its band, over the whole band's base.
    const sampleRows = new Map(items.map(({ row }) => [Math.floor(row / size), row]));
    const sample = shown.sampled ? items.filter(({ row }) => sampleRows.get(Math.floor(row / size)) === row) : items;
    const layerTraces = shown.layers.map((layer, index) => {
      const isBase = index === 0;
      const pieces = merged(piecesOf(isBase ? items : sample, layer), size);
      return trace(layer.name, pieces, size * layer.height * 1.25, painted(layer));
    });
    return [
      ...layerTraces,
      trace("outline", bands, size, { color: "transparent" }, { hoverinfo: "text", hovertext }),
      ...marks,
    ];
  }

  function zoomTowards({ middle, start, end }, size) {
    const rows = size > 1 ? Math.max(size, 20) / 2 : 0.5;
    const margin = (end - start) / 20;
    const from = Math.max(area.from, start - margin);
    const to = Math.min(area.to, end + margin);
    const inner = { from, to, top: Math.max(-0.5, middle - rows), bottom: Math.min(area.bottom, middle + rows) };
    // With a single row in view, only the time can be narrowed: to its middle third.
    const third = area.bottom - area.top <= 1 ? (to - from) / 3 : 0;
    zoom({ ...inner, from: from + third, to: to - third });
  }

  /** A shade behind every other run of rows with one label. */
  function stripes(first, last) {
    const edges = [first];
    for (let row = first + 1; row <= last + 1; row++) {
      if (row > last || shown.labels[row] !== shown.labels[row - 1]) edges.push(row);
    }
    if (!shown.striped || edges.length > MOST_LABELS) return [];
    const look = {
      type: "rect",
      xref: "paper",
      x0: 0,
      x1: 1,
      layer: "below",
      line: { width: 0 },
      fillcolor: Charts.colour("grey"),
      opacity: 0.14,
    };
    const shades = [];
    for (let index = 1; index + 1 < edges.length; index += 2) {
      shades.push({ ...look, y0: edges[index] - 0.5, y1: edges[index + 1] - 0.5 });
    }
    return shades;
  }

  /** Choose the rows to label: at most MOST_LABELS, and none with the label of the one before it. */
  function labelledRows(first, last) {
    const spacing = Math.ceil((last - first + 1) / MOST_LABELS);
    const rows = [];
    for (let row = first; row <= last; row++) {
      const previous = rows.at(-1);
      if (row === first || (shown.labels[row] !== shown.labels[previous] && row >= previous + spacing)) rows.push(row);
    }
    return rows;
  }

  function build() {
    area = zoomed ?? wholeArea();
    const first = Math.max(0, Math.round(area.top));
    const last = Math.min(shown.labels.length - 1, Math.round(area.bottom));
    const rows = Math.max(1, last - first + 1);
    const items = shown.items.filter(
      ({ row, start, end }) => row >= first && row <= last && end >= area.from && start <= area.to,
    );
    inView = items.toSorted((a, b) => a.row - b.row || a.start - b.start);
    const many = items.length > MOST_ITEMS;
    const tickvals = labelledRows(first, last);
    const longest = element.clientWidth < 700 ? 17 : 39;
    const ticktext = tickvals.map((row) => Charts.text(Format.shortened(shown.labels[row], longest)));
    const merging = `, merged${shown.sampled ? ": each band has the colours of one of its jobs" : ""}. Dots mark failures and sub-workflows.`;
    fill(status, Format.count(items.length, "attempt"), many && merging);
    reset.hidden = !zoomed;
    return {
      title,
      key: [...shown.layers, { label: "Failed, as an outline", colour: "red" }],
      traces: many ? bandTraces(items, rows) : singleTraces(items, rows),
      layout: {
        barmode: "overlay",
        shapes: stripes(first, last),
        height: 90 + Math.max(60, Math.min(800, 22 * shown.labels.length)),
        xaxis: {
          range: [area.from, area.to],
          title: { text: axisTitle },
          ...Charts.durationTicks(area.from, area.to, Math.max(2, element.clientWidth / 140)),
        },
        yaxis: {
          range: [area.bottom, area.top],
          tickvals,
          ticktext,
          tickfont: { size: 11 },
          showgrid: false,
          ticklabelstandoff: 6,
        },
      },
    };
  }

  function zoom(to) {
    zoomed = to;
    return Charts.draw(element, build);
  }

  function zoomOut() {
    element.focus(); // the button is about to be hidden
    zoom(null);
  }

  /** Scale the view around an item, or else around its own middle. */
  function zoomBy(factor, item) {
    const whole = wholeArea();
    const seconds = factor * (area.to - area.from);
    const rows = Math.min(whole.bottom - whole.top, Math.max(5, factor * (area.bottom - area.top)));
    if (seconds >= whole.to - whole.from) return zoom(null);
    const middle = item ? (item.start + item.end) / 2 : (area.from + area.to) / 2;
    const row = item?.row ?? (area.top + area.bottom) / 2;
    const top = Math.max(whole.top, Math.min(whole.bottom - rows, row - rows / 2));
    return zoom({ from: middle - seconds / 2, to: middle + seconds / 2, top, bottom: top + rows });
  }

  function pan(share) {
    const seconds = share * (area.to - area.from);
    return zoom(zoomed && { ...zoomed, from: area.from + seconds, to: area.to + seconds });
  }

  function update({ zoomOut = false } = {}) {
    const rows = shown?.labels.length;
    shown = content();
    return zoom(shown.labels.length === rows && !zoomOut ? zoomed : null);
  }

  async function start() {
    await update();
    element.on("plotly_click", ({ points }) => clicks[points[0].pointNumber]());
    element.on("plotly_relayout", (change) => {
      const [from, to] = element.layout.xaxis.range;
      const [bottom, top] = element.layout.yaxis.range;
      const changed = Object.keys(change);
      if (changed.some((key) => key.endsWith("range[0]"))) {
        zoom({ from, to, top, bottom });
      } else if (changed.some((key) => key.endsWith("range"))) {
        zoom(null);
      }
    });
  }

  const closer = h("button", { class: "quiet for-touch", onclick: () => zoomBy(0.5) }, "Zoom in");
  const tools = h("span", { class: "tools" }, reset, closer, Charts.downloadButton(element));
  return { start, update, frame, controls: [status, tools] };
}
