// Each kind of served page, from its data as views/web/model.py has it.

const sideBySide = (...sections) => h("div", { class: "pair cards" }, sections);

/** Draw a chart of views/web/charts.py. */
function metricChart(chart, title, options = {}) {
  if (!chart.lines.length) return h("div", {}, h("h3", {}, title), Page.note("No points in this range."));
  const ownColour = ({ label }) => (Object.hasOwn(Past.COLOURS, label) ? Past.COLOURS[label] : null);
  const taken = chart.lines.map(ownColour);
  const spare = Past.PALETTE.filter((colour) => !taken.includes(colour));
  const series = chart.lines.map((line) => ({
    ...line,
    colour: ownColour(line) ?? spare.shift(),
    among: chart.line_count,
  }));
  return Past.chart(chart, title, new Map([[options.unit ?? "", series]]), options);
}

Frame.pages.site = (data) => {
  const { page, overview } = data;
  if (page.window.last != null) return [Frame.heading(page), siteContent(data)];
  const expected = overview.sources.map(({ pool, source }) => `${pool}/${source}`);
  return [
    Frame.heading(page, false),
    Page.section(
      "empty",
      "The archive is empty",
      lead("Nothing has been polled yet. This page fills by itself once the first poll is in the archive."),
      expected.length > 0 && Page.note(`It waits for ${expected.join(", ")}.`),
      Page.note("Polling is the work of ", h("code", {}, "poolstream run"), ", or of the roles on Kafka."),
    ),
  ];
};

Frame.pages.pool = (data) => {
  const usage = { id: "usage", title: "Usage", content: usageContent({ pool: nameIn(data.page) }, "user") };
  return [Frame.heading(data.page), siteContent(data, [usage])];
};

const nameIn = (page) => page.title.slice(page.title.indexOf(" ") + 1);

function groupCharts(history) {
  const jobs = Past.byName(Past.of(history, "group"));
  const poolOf = (subject) => subject.slice(subject.lastIndexOf(" ") + 1);
  const shares = new Map();
  for (const subject of Past.subjects(history, "share")) shares.set(poolOf(subject), shareSeries(history, subject));
  if (!jobs.length && !shares.size) return Page.note("No poll in this range has jobs or a share of this group.");
  return [
    h(
      "div",
      { class: "pair" },
      jobs.length > 0 && Past.chart(history, "Jobs by status", new Map([["", jobs]])),
      Past.chart(history, "Usage and quota, in slot weight", shares),
    ),
    Page.note(Past.hint(), " ", shares.size > 0 && SHARE_NOTE),
  ];
}

Frame.pages.group = (data) => [
  Frame.heading(data.page),
  Page.section("charts", "Jobs and fair share", groupCharts(data.history)),
  Page.section("queue", "In the queues", queueContent({ group: nameIn(data.page) })),
  Page.section("usage", "Usage", usageContent({ group: nameIn(data.page) }, "user")),
  Page.section("waste", "Unused and lost", wasteContent({ group: nameIn(data.page) }, "user")),
];

Frame.pages.user = (data) => [
  Frame.heading(data.page),
  Page.section("queue", "In the queues", queueContent({ user: nameIn(data.page) })),
  Page.section("waste", "Unused and lost", wasteContent({ user: nameIn(data.page) }, "batch")),
  Page.section("usage", "Usage", usageContent({ user: nameIn(data.page) }, "group")),
  data.finished.length > 0 && Page.section("finished", "The last jobs to finish", jobsTable(data.finished, "Finished jobs", "Finished")),
];

Frame.pages.job = (story) => {
  const { page, workflow } = story;
  const node = workflow && [
    `node ${workflow.node}`,
    workflow.root && [" of ", Page.link("workflow", workflow.root, workflow.label || workflow.root)],
    !workflow.root && workflow.dagman_job != null && [" of DAGMan job ", Page.link("search", `${story.schedd}#${workflow.dagman_job}.0`, workflow.dagman_job)],
  ];
  const facts = [
    ["Id", story.global_id],
    ["Pool", Page.link("pool", story.pool)],
    ["User", Page.link("user", story.owner)],
    ["Group", Page.link("group", story.group)],
    ["Batch", story.batch],
    ["Command", story.command],
    ["Workflow", node],
    ["Submitted", story.submitted && Format.time(story.submitted)],
    ["Finished", story.finished && Format.time(story.finished)],
  ];
  const { at, is_live } = page.window;
  const wasQueued = !is_live && at >= story.submitted && at < (story.finished ?? Infinity);
  const whyTitle = is_live ? "Why it waits" : `At ${Format.time(at)}`;
  return [
    Frame.heading(page, false),
    h("section", {}, lead(story.verdict), notKnown(story.unknowns)),
    (wasQueued || (is_live && story.status === "idle")) && Page.section("why", whyTitle, whyContent(story.global_id)),
    Page.section("attempts", "What happened", timelineContent(story)),
    sideBySide(
      Page.section("identity", "The job", Page.facts(facts.filter(([, value]) => value))),
      Page.section("resources", "What it asked for and used", resourcesTable(story)),
    ),
    story.holds.length > 0 && Page.section("holds", "Holds", holdsTable(story.holds)),
    story.transfers.length > 0 && Page.section("transfers", "Transfers by URL", transfersTable(story.transfers)),
  ];
};

Frame.pages.host = (host) => {
  const share = (value) => figure({ value }, percent);
  const outcomes = Object.entries(host.outcomes).map(([outcome, count]) => `${Format.number(count)} ${outcome}`);
  const slots = [
    textColumn("Slot", (row) => row.name.replace(/@[^@]*$/, "")),
    textColumn("State", (row) => row.state),
    numberColumn("Cores", (row) => row.cores),
    numberColumn("Memory, MiB", (row) => row.memory_mib),
    userColumn("User", (row) => row.user),
    jobColumn((row) => row.job),
  ];
  const runs = [
    jobColumn((row) => row.job),
    userColumn("User", (row) => row.owner),
    timeColumn("Ended", (row) => row.end),
    durationColumn("Ran", (row) => row.start && row.end - row.start),
    stateColumn("Outcome", (row) => row.outcome),
    textColumn("Cause", (row) => row.cause ?? ""),
  ];
  const value = (row, text) => (/^DaemonStartTime$/i.test(row.attribute) && Number(text) ? Format.time(Number(text)) : text);
  const changes = [
    textColumn("Attribute", (row) => row.attribute),
    timeColumn("Seen at", (row) => row.time),
    wholeColumn("Was", (row) => value(row, row.old)),
    wholeColumn("Became", (row) => value(row, row.new)),
  ];
  const noChange = "No change of its system, HTCondor, hardware or policy was seen.";
  return [
    Frame.heading(host.page),
    h("section", {}, lead(host.verdict), notKnown(host.unknowns)),
    Page.tiles([
      ["Runs", Format.number(host.record?.runs ?? 0), "that ended in the range"],
      ["Failed or lost", share(host.failure_rate), "of those", host.record?.is_black_hole],
      ["On the other hosts", share(host.pool_failure_rate), ["of pool ", Page.link("pool", host.pool)]],
    ]),
    sideBySide(
      Page.section("slots", "Slots", Tables.make(slots, host.slots, { name: "Slots", pageSize: 10 })),
      Page.section(
        "changes",
        "Its ads, and what changed",
        Page.facts(Object.entries(host.facts)),
        Tables.make(changes, host.changes.toReversed(), { name: "Changes", pageSize: 10, empty: noChange }),
      ),
    ),
    Page.section("runs", "The last runs", outcomes.length > 0 && Page.note(`${outcomes.join(", ")}.`), Tables.make(runs, host.runs, { name: "Runs", pageSize: 15 })),
  ];
};

Frame.pages.manager = ({ page, manager, troubles, charts }) => [
  Frame.heading(page),
  !manager && h("p", { class: "warning" }, "No catalog listed it at this moment. Choose one on a chart."),
  manager && [
    troubleList(troubles, []),
    Page.tiles([
      [manager.system ?? "Manager", Page.link("user", manager.owner), [manager.endpoint, ", in pool ", Page.link("pool", manager.pool)]],
      ["Tasks running", figure(manager.tasks.running), [figure(manager.tasks.waiting), " waiting"]],
      ["Tasks done", figure(manager.tasks.done), [figure(manager.tasks.failed), " failed"]],
      ["Cores in use", figure(manager.cores_in_use), ["of ", figure(manager.cores), "; workers: ", figure(manager.workers)]],
    ]),
  ],
  Page.section(
    "charts",
    "Over time",
    Page.note(Past.hint()),
    h("div", { class: "pair" }, Object.entries(charts).map(([title, chart]) => metricChart(chart, title, { fleeting: true }))),
  ),
];

/** Drawing a report anew would lose the reader's zoom and filters, so newer events are only announced. */
function showServedReport({ report, view, page }, before) {
  if (!before) return showReport(report, document.querySelector("main"), view);
  showServedReport.newest ??= before.report.now;
  if (report.now === showServedReport.newest) return null;
  if (!page.window.is_live || !before.page.window.is_live) return location.reload();
  return Frame.warn("The workflow has newer events. Load the page again to see them.");
}

Frame.pages.metrics = ({ page, metrics }) => {
  const columns = [
    { ...linkColumn("Metric", (row) => row.name, "metric"), whole: true },
    textColumn("Kind", (row) => row.kinds.join(", ")),
    textColumn("Unit", (row) => row.unit),
    wholeColumn("Meaning", (row) => row.description),
  ];
  const options = { name: "Metrics", pageSize: 50, empty: "The archive has no points in this range." };
  return [Frame.heading(page), h("section", {}, Tables.make(columns, metrics, options))];
};

Frame.pages.metric = ({ page, metric, splits, by, combine, chart, counted_again, texts }) => {
  function menu(label, name, values, chosen) {
    const options = values.map((value) => h("option", { value, selected: value === chosen }, value));
    const onchange = (event) => Frame.go({ [name]: event.target.value });
    return values.length > 1 && h("label", {}, label, h("select", { "aria-label": label, onchange }, options));
  }
  const unit = chart.kind === "rate" ? `${metric.unit || "1"}/s` : metric.unit;
  const kind = { pool: "pool", group: "group", host: "host", owner: "user", user: "user" }[by];
  const columns = [
    kind ? linkColumn(titled(by), (row) => row.label, kind) : textColumn(titled(by), (row) => row.label),
    ...Object.entries({ at: "At the moment", min: "Least", mean: "Mean", max: "Most" }).map(([key, title]) =>
      amountColumn(title, (row) => row[key]),
    ),
  ];
  const textColumns = ["Pool", "Machine", "Value"].map((title, index) => wholeColumn(title, (row) => row[index]));
  const twice =
    `Some daemons are in several pools, and this sum has them once for each: ${counted_again.join(", ")}. ` +
    "Split by pool to see each pool's own.";
  const numbers = [
    metricChart(chart, `By ${by}`, { id: "metric", unit }),
    Page.note(`Each sample is the ${combine} over its series, for ${Format.duration(chart.step)}. `, Past.hint()),
    counted_again.length > 0 && h("p", { class: "warning" }, twice),
    chart.line_count > chart.summaries.length && Page.note(`The highest ${chart.summaries.length} of ${chart.line_count}.`),
    chart.lines.length > 0 && Tables.make(columns, chart.summaries, { name: `${metric.name} by ${by}` }),
  ];
  const menus = [menu("Split by", "by", splits, by), menu("Combine", "combine", ["sum", "mean", "max"], combine)];
  return [
    Frame.heading(page),
    h(
      "section",
      {},
      metric.description && lead(metric.description),
      h("div", { class: "controls" }, menu("Kind", "kind", metric.kinds, chart.kind), chart.kind !== "info" && menus),
      chart.kind === "info" ? Tables.make(textColumns, texts, { name: metric.name }) : numbers,
    ),
  ];
};

Frame.pages.search = ({ page, query, matches }) => {
  const columns = [
    { ...wholeColumn("Name", (row) => row.label), href: (row) => Page.addressOf(row.kind, { name: row.name, id: row.name }) },
    textColumn("Is a", (row) => row.kind),
    wholeColumn("Detail", (row) => row.detail),
  ];
  const hint = "Give a job as 12.0 or its GlobalJobId, or a part of the name of a user, a host or a metric.";
  const empty = query.trim() ? `Nothing fits. ${hint}` : hint;
  return [Frame.heading(page, false), h("section", {}, Tables.make(columns, matches, { name: "Matches", pageSize: 50, empty }))];
};

Frame.start();
