// A workflow's charts. Each gives {content, start}: its elements, and what draws it once they are in the document.

// Bottom first.
const BARS = [
  { name: "condor_job", label: "Condor job", colour: "pale-blue", height: 0.8, help: "SUBMIT to JOB_TERMINATED" },
  {
    name: "resource_delay",
    label: "Resource delay",
    colour: "yellow",
    height: 0.8,
    help: "GRID_SUBMIT or GLOBUS_SUBMIT to EXECUTE",
  },
  {
    name: "runtime",
    label: "Runtime as seen by DAGMan",
    colour: "blue",
    height: 0.8,
    help: "EXECUTE to JOB_TERMINATED",
  },
  {
    name: "kickstart",
    label: "Kickstart",
    colour: "navy",
    height: 0.3,
    help: "The tasks' own time, by the execute host's clock",
  },
  { name: "held", label: "Held", colour: "orange", height: 0.8, help: "JOB_HELD to JOB_RELEASED or JOB_ABORTED" },
  { name: "pre_script", label: "PRE script", colour: "teal", height: 0.8 },
  { name: "post_script", label: "POST script", colour: "purple", height: 0.8 },
];

/** Whether the execute host's clock puts the kickstart bar wholly outside the job's run. */
function isSkewed({ bars: { kickstart, runtime } }) {
  const SLACK = 5;
  if (!kickstart || !runtime) return false;
  const [kickstartStart, kickstartLength] = kickstart;
  const [runStart, runLength] = runtime;
  return kickstartStart > runStart + runLength + SLACK || kickstartStart + kickstartLength < runStart - SLACK;
}

/** A job that is still in the queue has no ends to its bars. They are drawn up to the newest event. */
function openBars(view, { under_way, state, states }) {
  if (!under_way || !["idle", "running", "held"].includes(state)) return {};
  const since = (wanted) => {
    const time = states.findLast(([name]) => name === wanted)?.[1];
    return time == null ? null : [time, view.now - time];
  };
  return { condor_job: since("SUBMIT"), runtime: state === "running" ? since("EXECUTE") : null };
}

function outlineColour(view, attempt) {
  if (attempt.state === "failed") return "red";
  if (view.jobs.get(attempt.job).isSubWorkflow) return "orange";
  return null;
}

function openAttempt(view, attempt) {
  if (attempt.child) {
    location.hash = attempt.child.index;
  } else {
    showJob(view, attempt.job, attempt);
  }
}

/** Make a timeline's item of an attempt. The third argument is the extent of its grey base bar. */
function attemptItem(view, attempt, [baseStart, baseEnd], layers) {
  const bars = { ...attempt.bars, ...openBars(view, attempt), base: [baseStart, baseEnd - baseStart] };
  const holds = attempt.holds.map(([start, length]) => [start, length ?? view.now - start]);
  if (isSkewed(attempt)) bars.kickstart = [bars.runtime[0], bars.kickstart[1]];
  const drawn = layers.filter(({ name }) => bars[name] && name !== "kickstart").map(({ name }) => bars[name]);
  return {
    bars: (name) => (name === "held" ? holds : [bars[name]].filter(Boolean)),
    start: Math.min(...drawn.map(([start]) => start)),
    end: Math.max(...drawn.map(([start, length]) => start + length)),
    outline: outlineColour(view, attempt),
    open: () => openAttempt(view, attempt),
    describe: () => [
      attempt.job,
      `Try ${attempt.try_number}: ${stateOf(attempt)}${attempt.host ? `, on ${attempt.host}` : ""}`,
      ...BARS.map(({ name, label }) => bars[name] && `${label}: ${Format.duration(bars[name][1])}`),
      attempt.queue_time != null && `Queued: ${Format.duration(attempt.queue_time)}`,
      ...holdLines(view, attempt).map((line) => `Held: ${line}`),
      attempt.child && "Click to open the sub-workflow",
    ],
  };
}

/** Return the start and the end of an attempt. */
function wholeAttempt(view, attempt) {
  const [, start] = attempt.states[0];
  const [, end] = attempt.states.at(-1);
  return [start, attempt.under_way ? view.now : end];
}

/** Return the time from its last EXECUTE until it left the host. */
function timeOnHost(view, attempt) {
  const [start, end] = wholeAttempt(view, attempt);
  const last = attempt.states.findLastIndex(([state]) => state === "EXECUTE");
  const left = attempt.states.slice(last + 1).find(([state]) => /^JOB_(TERMINATED|EVICTED|HELD|ABORTED)/.test(state));
  return [last < 0 ? start : attempt.states[last][1], left?.[1] ?? end];
}

/** `arrange(attempts, layers)` gives the timeline's labels and items. */
function attemptChart(view, { title, baseLabel, bars, off, arrange }) {
  const timed = view.attempts.filter((attempt) => attempt.states.length);
  if (!timed.length) return { content: Page.note("No job has been submitted.") };
  const hasHolds = timed.some((attempt) => attempt.holds.length);
  const offered = bars.filter(({ name }) => (view.measured || name !== "kickstart") && (hasHolds || name !== "held"));
  const hidden = new Set(off);
  const filter = { text: "", critical: false, failed: false };
  const passes = (attempt) =>
    (!filter.critical || view.jobs.get(attempt.job).critical) &&
    (!filter.failed || hasFailed(view.jobs.get(attempt.job))) &&
    (!filter.text || [attempt.job, attempt.host ?? "Unknown"].some((name) => name.toLowerCase().includes(filter.text)));
  const chart = timeline(
    `${title} of ${view.label}`,
    () => {
      const layers = [
        { name: "base", label: baseLabel, colour: "pale-grey", height: 0.8 },
        ...offered.filter(({ name }) => !hidden.has(name)),
      ];
      return { layers, ...arrange(timed.filter(passes), layers) };
    },
    `Time since ${Format.time(view.origin)}`,
  );
  const filtering = (key) => (value) => {
    filter[key] = value;
    chart.update({ zoomOut: true }); // or what passes might lie outside the view
  };
  const switches = offered.map(({ name, label, colour, help }) =>
    Page.checkbox(h("span", { class: "key", title: help }, Page.swatch(colour), label), !hidden.has(name), (on) => {
      if (on) {
        hidden.delete(name);
      } else {
        hidden.add(name);
      }
      chart.update();
    }),
  );
  const outlined = (colour, label) =>
    h("span", { class: "key" }, h("span", { class: "outline", style: `color: var(--${colour})` }), label);
  const skewed = timed.filter(isSkewed).length;
  const content = [
    h(
      "div",
      { class: "controls" },
      switches,
      h("span", { class: "key" }, Page.swatch("pale-grey"), baseLabel),
      outlined("red", "Failed"),
      outlined("orange", "Sub-workflow"),
    ),
    h(
      "div",
      { class: "controls" },
      Page.search("Filter by job or host", filtering("text")),
      Page.checkbox("Only the critical path", false, filtering("critical")),
      timed.some((attempt) => attempt.state === "failed") &&
        Page.checkbox("Only the jobs that failed", false, filtering("failed")),
      chart.controls,
    ),
    chart.frame,
    skewed > 0 &&
      Page.note(
        `For ${Format.count(skewed, "attempt")} the execute host's clock was off, so kickstart is drawn from EXECUTE.`,
      ),
  ];
  return { content, start: chart.start };
}

function ganttChart(view) {
  function arrange(attempts, layers) {
    const rows = new Map();
    const items = attempts
      .toSorted((a, b) => a.states[0][1] - b.states[0][1])
      .map((attempt) => {
        if (!rows.has(attempt.job)) rows.set(attempt.job, rows.size);
        return Object.assign(attemptItem(view, attempt, wholeAttempt(view, attempt), layers), {
          row: rows.get(attempt.job),
        });
      });
    return { labels: [...rows.keys()], items, sampled: true };
  }
  return attemptChart(view, { title: "Gantt chart", baseLabel: "Whole attempt", bars: BARS, off: [], arrange });
}

/** Put each item, in the order of their starts, into the first row that is free by then. Return the number of rows. */
function assignRows(items, firstRow) {
  const freeFrom = []; // for each row, when its last item ends
  let noneFreeBefore = 0; // spares the search when thousands start together
  for (const item of items) {
    let row = 0;
    let soonestFree = Infinity;
    if (freeFrom.length > 0 && item.start < noneFreeBefore) {
      row = freeFrom.length;
      soonestFree = noneFreeBefore;
    }
    while (row < freeFrom.length && freeFrom[row] > item.start) {
      soonestFree = Math.min(soonestFree, freeFrom[row]);
      row++;
    }
    const isNewRow = row === freeFrom.length;
    noneFreeBefore = Math.min(isNewRow ? soonestFree : item.start, item.end);
    freeFrom[row] = item.end;
    item.row = firstRow + row;
  }
  return freeFrom.length;
}

/** A host gets as many rows as it needs for no bars to overlap. */
function hostChart(view) {
  function arrange(attempts, layers) {
    const hosts = new Map();
    const labels = [];
    const items = [];
    for (const attempt of attempts) {
      if (attempt.under_way && !attempt.states.some(([state]) => state === "EXECUTE")) continue;
      const host = attempt.host ?? "Unknown";
      if (!hosts.has(host)) hosts.set(host, []);
      hosts.get(host).push(attemptItem(view, attempt, timeOnHost(view, attempt), layers));
    }
    for (const host of [...hosts.keys()].sort(Tables.collator.compare)) {
      const ofHost = hosts.get(host).sort((a, b) => a.start - b.start);
      const rowCount = assignRows(ofHost, labels.length);
      for (const item of ofHost) items.push(item);
      for (let row = 0; row < rowCount; row++) labels.push(host);
    }
    return { labels, items, striped: true };
  }
  return attemptChart(view, {
    title: "Hosts over time",
    baseLabel: "On the host",
    bars: BARS.slice(0, 4),
    off: ["condor_job", "resource_delay"],
    arrange,
  });
}

function breakdownChart(all) {
  if (!all.length) return { content: Page.note("No invocation has ended.") };
  const MOST = 25;
  let measure = "total";
  let rows;
  const describe = (row) => [
    row.name,
    `${Format.count(row.count, "invocation")}, ${row.failed?.count ?? 0} failed`,
    `Total: ${Format.duration(row.total)}`,
  ];
  const open = (row) =>
    Page.dialog(row.name, Page.facts(INVOCATION_FIGURES.map(({ title, value }) => [title, Format.number(value(row))])));
  const { element, frame } = Charts.readable("Invocation breakdown", () =>
    rows.map((row) => ({ describe: () => describe(row), open: () => open(row) })),
  );

  function build() {
    rows = all.toSorted((a, b) => b[measure] - a[measure]).slice(0, MOST);
    const whole = all.reduce((sum, row) => sum + row[measure], 0);
    const y = rows.map((_, index) => index);
    const format = measure === "total" ? Format.duration : Format.number;
    const amount = (row) => `${format(row[measure])} (${Format.percent(row[measure], whole)})`;
    const hovertext = rows.map((row) => Charts.hover(...describe(row)));
    const traces = [
      ["succeeded", "blue"],
      ["failed", "red"],
    ].map(([name, colour]) => ({
      type: "bar",
      orientation: "h",
      name,
      y,
      x: rows.map((row) => row[name]?.[measure] ?? 0),
      marker: { color: Charts.colour(colour) },
      hoverinfo: "text",
      hovertext,
    }));
    const annotations = rows.map((row, index) => ({
      x: row[measure],
      y: index,
      text: amount(row),
      xanchor: "left",
      showarrow: false,
    }));
    // The axis goes on past the longest bar, to leave about 170 pixels for its label.
    const end = (rows[0][measure] || 1) * (1 + 170 / Math.max(300, element.clientWidth - 300));
    const ticks =
      measure === "total"
        ? Charts.durationTicks(0, end, element.clientWidth / 160)
        : { tickformat: ",d", dtick: end < 12 ? 1 : undefined };
    const ticktext = rows.map((row) => Charts.text(Format.shortened(row.name, element.clientWidth < 700 ? 17 : 39)));
    const xaxis = { range: [0, end], fixedrange: true, ...ticks };
    const yaxis = {
      range: [rows.length - 0.5, -0.5],
      fixedrange: true,
      tickvals: y,
      ticktext,
      showgrid: false,
      ticklabelstandoff: 6,
    };
    return {
      traces,
      layout: { barmode: "stack", hovermode: "closest", height: 70 + 26 * rows.length, annotations, xaxis, yaxis },
      title: `Invocations by ${measure === "total" ? "run time" : "count"}`,
      key: [
        { label: "Succeeded", colour: "blue" },
        { label: "Failed", colour: "red" },
      ],
    };
  }

  const choose = (event) => {
    measure = event.target.value;
    Charts.draw(element);
  };
  const controls = h(
    "div",
    { class: "controls" },
    h(
      "select",
      { "aria-label": "Measure", onchange: choose },
      h("option", { value: "total" }, "By run time"),
      h("option", { value: "count" }, "By count"),
    ),
    h("span", { class: "key" }, Page.swatch("blue"), "Succeeded"),
    h("span", { class: "key" }, Page.swatch("red"), "Failed"),
    all.length > MOST && `The largest ${MOST} of ${Format.number(all.length)} transformations`,
    h("span", { class: "tools" }, Charts.downloadButton(element)),
  );
  async function start() {
    await Charts.draw(element, build);
    element.on("plotly_click", ({ points }) => open(rows[points[0].pointNumber]));
  }
  return { content: [controls, frame], start };
}
