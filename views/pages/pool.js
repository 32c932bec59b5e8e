// The page of `poolstream report`. Its figures come as the terminal view has them.

const STATUSES = ["running", "idle", "held"];
const titled = (word) => word[0].toUpperCase() + word.slice(1);

/** Format a share. One that is below 1 is never rounded up to 100%. */
function percent(share) {
  const rounded = Math.round(100 * share);
  return `${share < 1 ? Math.min(99, rounded) : rounded}%`;
}

/** Show a figure, marked if it is unknown, partial or stale. */
function figure(given, form = (value) => Format.number(value, 1)) {
  if (!given) return "";
  if (given.value == null) return h("span", { class: "unknown", title: "Unknown" }, "?");
  const text = form(given.value) + (given.partial ? "+" : "");
  if (given.stale) return h("span", { class: "stale", title: "Stale: the last that was known" }, `(${text})`);
  return given.partial ? h("span", { class: "partial", title: "Partial: at least this" }, text) : h("span", {}, text);
}

function verdict(words, bad, stale) {
  return stale ? h("span", { class: "stale" }, `(${words})`) : h("span", { class: bad ? "trouble" : "fine" }, words);
}

const textColumn = (title, value) => ({ title, value });

const figureColumn = (title, get, form) => ({
  title,
  number: true,
  value: (row) => get(row)?.value,
  show: (_, row) => figure(get(row), form),
});

const figureColumns = (names, get) => names.map((name) => figureColumn(titled(name), (row) => get(row)?.[name]));

const healthColumn = {
  title: "Health",
  whole: true,
  value: (row) => row.troubles.join(", ").replaceAll("_", " ") || "ok",
  show: (words, row) => verdict(words, row.troubles.length, row.stale),
};

/** An empty list is "none" only if its count is known. */
function emptyListText(count) {
  if (count.stale) return "None, when last known.";
  if (count.value == null) return "Unknown.";
  if (count.partial) return "None, where there was an answer.";
  return "None.";
}

function listing(columns, rows, count) {
  return [
    rows.length > 0 && count.partial && Page.note("There may be more: not all answered."),
    Tables.make(columns, rows, { empty: emptyListText(count) }),
  ];
}

/** Make a chart's menu: a Map from each name to `series(name)`. */
const choices = (names, series) => new Map(names.map((name) => [name, series(name)]));

function tiles({ site, pools, daemons, manager_count, workflow_count, managers, workflows }) {
  const troubled = (rows) => `${rows.filter((row) => row.troubles.length).length} in trouble`;
  const running = workflows.filter((one) => one.state === "running" && !one.stale).length;
  const shown = [];
  if (pools.length > 1) shown.push(["Pools", `${site.coverage.answered} of ${site.coverage.asked}`, "are current"]);
  if (site) {
    shown.push(["Cores claimed", figure(site.cores_by_state.claimed), ["of ", figure(site.cores)]]);
    const otherJobs = [figure(site.jobs.idle), " idle, ", figure(site.jobs.held), " held"];
    shown.push(["Jobs running", figure(site.jobs.running), otherJobs]);
  }
  if (daemons.length) shown.push(["Daemons", Format.number(daemons.length), troubled(daemons)]);
  if (manager_count) shown.push(["Managers", figure(manager_count), managers.length ? troubled(managers) : ""]);
  if (workflow_count) shown.push(["Workflows", figure(workflow_count), workflows.length ? `${running} running` : ""]);
  return Page.tiles(shown);
}

function poolsSection({ site, pools, time }, history) {
  const WHOLE_SITE = "the whole site";
  const several = pools.length > 1;
  const menu = pools.map((pool) => pool.name);
  if (several) menu.unshift(WHOLE_SITE);
  function seriesOf(what, name) {
    if (name === WHOLE_SITE) return Past.of(history, `site ${what}`);
    return Past.of(history, `pool ${what}`, name);
  }
  const series = (what) => choices(menu, (name) => Past.byName(seriesOf(what, name)));
  const name = (row) => (row === site ? `site, ${site.coverage.answered} of ${site.coverage.asked} pools` : row.name);
  const age = (row) => ({ value: row.time == null ? null : time - row.time, stale: row.cores.stale });
  const gpus = [figureColumn("GPUs", (row) => row.gpus), figureColumn("GPUs claimed", (row) => row.gpus_claimed)];
  const columns = [
    textColumn("Pool", name),
    figureColumn("Age", age, Format.duration),
    figureColumn("Cores", (row) => row.cores),
    ...figureColumns(Object.keys(site.cores_by_state), (row) => row.cores_by_state),
    ...(pools.some((pool) => pool.gpus.value) ? gpus : []),
    ...STATUSES.map((status) => figureColumn(`Jobs ${status}`, (row) => row.jobs[status])),
  ];
  return [
    h(
      "div",
      { class: "pair" },
      Past.chart(history, "Cores by state", series("cores"), { stacked: true }),
      Past.chart(history, "Jobs by status", series("jobs")),
    ),
    Tables.make(columns, several ? [...pools, site] : pools, { rowClass: (row) => row === site && "total" }),
  ];
}

function groupsSection({ groups, group_count, shares }, history) {
  const all = Past.of(history, "group");
  const series = choices(all.length ? STATUSES : [], (status) =>
    Past.bySubject(all.filter((one) => one.name === status)),
  );
  const columns = [textColumn("Group", (row) => row.name), ...figureColumns(STATUSES, (row) => row.jobs)];
  const shareColumns = ["group", "pool", "negotiator"].map((name) => textColumn(titled(name), (row) => row[name]));
  return h(
    "div",
    { class: "pair" },
    Past.chart(history, "Jobs by group", series),
    h(
      "div",
      {},
      h("h3", {}, "Jobs"),
      listing(columns, groups, group_count),
      shares.length > 0 && [
        h("h3", {}, "Fair share, in slot weight"),
        Tables.make([...shareColumns, ...figureColumns(["usage", "quota", "demand"], (row) => row)], shares),
      ],
    ),
  );
}

function daemonsSection({ daemons }, history) {
  const all = Past.of(history, "daemon").filter((one) => one.values.some((value) => value != null));
  const kinds = [...new Set(all.map((one) => one.name))].sort().reverse();
  const columns = [
    textColumn("Daemon", (row) => row.name),
    textColumn("Kind", (row) => row.kind),
    textColumn("Pool", (row) => row.pools.join(", ")),
    figureColumn("Busy", (row) => row.duty_cycle, percent),
    figureColumn("Last heard", (row) => row.silence, Format.duration),
    figureColumn("Last cycle", (row) => row.cycle, Format.duration),
    ...figureColumns(STATUSES, (row) => row.jobs),
    healthColumn,
  ];
  const series = choices(kinds, (kind) => Past.bySubject(all.filter((one) => one.name === kind)));
  return [Past.chart(history, "Duty cycle", series, { percent: true }), Tables.make(columns, daemons)];
}

function managersSection({ managers, manager_count }, history) {
  const series = choices(Past.subjects(history, "manager"), (name) => Past.byName(Past.of(history, "manager", name)));
  const columns = [
    textColumn("Project", (row) => row.project),
    textColumn("Owner", (row) => row.owner),
    textColumn("Address", (row) => row.endpoint),
    ...figureColumns(["waiting", "running", "done", "failed"], (row) => row.tasks),
    ...figureColumns(["workers", "cores"], (row) => row),
    figureColumn("Cores in use", (row) => row.cores_in_use),
    healthColumn,
  ];
  return [Past.chart(history, "Tasks", series, { fleeting: true }), listing(columns, managers, manager_count)];
}

function workflowsSection({ workflows, workflow_count }, history) {
  const series = choices(Past.subjects(history, "workflow"), (name) =>
    Past.byName(Past.of(history, "workflow", name)).reverse(),
  );
  const columns = [
    textColumn("Workflow", (row) => row.label),
    textColumn("User", (row) => row.user),
    figureColumn("Done", (row) => row.progress, percent),
    ...figureColumns(["waiting", "idle", "running", "held", "succeeded", "failed"], (row) => row.jobs),
    figureColumn("Retries", (row) => row.retries),
    { ...textColumn("State", (row) => row.state), show: (state, row) => verdict(state, state === "failed", row.stale) },
    { ...textColumn("Id", (row) => row.id), whole: true },
  ];
  return [
    Past.chart(history, "Jobs by state", series, { stacked: true, fleeting: true }),
    listing(columns, workflows, workflow_count),
  ];
}

function sourcesSection({ sources }) {
  return Tables.make(
    [
      textColumn("Pool", (row) => row.pool),
      textColumn("Source", (row) => row.source),
      textColumn("Last snapshot", (row) => Format.time(row.time)),
      { ...textColumn("State", (row) => row.state), show: (state) => verdict(state, state !== "current") },
      { ...textColumn("Problem", (row) => row.problem ?? ""), whole: true },
    ],
    sources,
  );
}

Page.start(async ({ subject, origin, overview, history }, main) => {
  const sections = [
    { title: "Pools", wanted: overview.site, content: poolsSection },
    { title: "Groups", wanted: overview.site, content: groupsSection },
    { title: "Daemons", wanted: overview.daemons.length > 0, content: daemonsSection },
    { title: "Managers", wanted: overview.manager_count, content: managersSection },
    { title: "Workflows", wanted: overview.workflow_count, content: workflowsSection },
    { title: "Sources", wanted: true, content: sourcesSection },
  ].filter((section) => section.wanted);
  const marks = [
    [figure({ value: null }), " is unknown, "],
    [figure({ value: 12, partial: true }), " is partial, "],
    [figure({ value: 12, stale: true }), " is stale"],
  ];
  const sampled =
    history.times.length > 1
      ? `Charts have a sample every ${Format.duration(history.step)}, and tables show the end.`
      : "";
  fill(
    main,
    h("h1", {}, subject),
    Page.note(`${Format.time(history.times[0])} to ${Format.time(overview.time)}, ${origin}. ${sampled} `, marks, "."),
    h(
      "nav",
      { class: "contents" },
      sections.map(({ title }) => h("a", { href: `#${title.toLowerCase()}` }, title)),
    ),
    overview.notes.map(({ level, text }) => h("p", { class: level === "warning" ? "warning" : "note" }, text)),
    tiles(overview),
    sections.map(({ title, content }) => Page.section(title.toLowerCase(), title, content(overview, history))),
  );
  for (const draw of Past.undrawn) {
    await Page.pause();
    await draw();
  }
});
