// The page of `poolstream report`. Its figures come as the terminal view has them.

const STATUSES = ["running", "idle", "held"];
const titled = (word) => word[0].toUpperCase() + word.slice(1);
const percent = (share) => `${share < 1 ? Math.min(99, Math.round(100 * share)) : Math.round(100 * share)}%`;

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

const figureColumn = (title, get, form) =>
  ({ title, number: true, value: (row) => get(row)?.value, show: (_, row) => figure(get(row), form) });

const figureColumns = (names, get) => names.map((name) => figureColumn(titled(name), (row) => get(row)?.[name]));

const healthColumn = {
  title: "Health",
  whole: true,
  value: (row) => row.troubles.join(", ").replaceAll("_", " ") || "ok",
  show: (words, row) => verdict(words, row.troubles.length, row.stale),
};

/** An empty list is "none" only if its count is known. */
function listing(columns, rows, count) {
  const empty = count.value == null ? "Unknown." : count.partial ? "None, where there was an answer." : "None.";
  return [
    rows.length > 0 && count.partial && Page.note("There may be more: not all answered."),
    Tables.make(columns, rows, { empty: count.stale ? "None, when last known." : empty }),
  ];
}

const choices = (names, series) => new Map(names.map((name) => [name, series(name)]));

function tiles({ site, pools, daemons, manager_count, workflow_count, managers, workflows }) {
  const troubled = (rows) => `${rows.filter((row) => row.troubles.length).length} in trouble`;
  const running = workflows.filter((one) => one.state === "running" && !one.stale).length;
  return Page.tiles([
    pools.length > 1 && ["Pools", `${site.coverage.answered} of ${site.coverage.asked}`, "are current"],
    site && ["Cores claimed", figure(site.cores_by_state.claimed), ["of ", figure(site.cores)]],
    site && ["Jobs running", figure(site.jobs.running), [figure(site.jobs.idle), " idle, ", figure(site.jobs.held), " held"]],
    daemons.length && ["Daemons", Format.number(daemons.length), troubled(daemons)],
    manager_count && ["Managers", figure(manager_count), managers.length ? troubled(managers) : ""],
    workflow_count && ["Workflows", figure(workflow_count), workflows.length ? `${running} running` : ""],
  ].filter(Boolean));
}

function poolsSection({ site, pools, time }, history) {
  const several = pools.length > 1, whole = "the whole site";
  const series = (what) => choices([...(several ? [whole] : []), ...pools.map((pool) => pool.name)], (name) =>
    Past.byName(name === whole ? Past.of(history, `site ${what}`) : Past.of(history, `pool ${what}`, name)));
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
    h("div", { class: "pair" },
      Past.chart(history, "Cores by state", series("cores"), { stacked: true }),
      Past.chart(history, "Jobs by status", series("jobs"))),
    Tables.make(columns, several ? [...pools, site] : pools, { rowClass: (row) => row === site && "total" }),
  ];
}

function groupsSection({ groups, group_count, shares }, history) {
  const all = Past.of(history, "group");
  const series = choices(all.length ? STATUSES : [], (status) => Past.bySubject(all.filter((one) => one.name === status)));
  const columns = [textColumn("Group", (row) => row.name), ...figureColumns(STATUSES, (row) => row.jobs)];
  const books = ["group", "pool", "negotiator"].map((name) => textColumn(titled(name), (row) => row[name]));
  return h("div", { class: "pair" },
    Past.chart(history, "Jobs by group", series),
    h("div", {},
      h("h3", {}, "Jobs"), listing(columns, groups, group_count),
      shares.length > 0 && [
        h("h3", {}, "Fair share, in slot weight"),
        Tables.make([...books, ...figureColumns(["usage", "quota", "demand"], (row) => row)], shares),
      ]));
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
    Past.byName(Past.of(history, "workflow", name)).reverse());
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
  return Tables.make([
    textColumn("Pool", (row) => row.pool),
    textColumn("Source", (row) => row.source),
    textColumn("Last snapshot", (row) => Format.time(row.time)),
    { ...textColumn("State", (row) => row.state), show: (state) => verdict(state, state !== "current") },
    { ...textColumn("Problem", (row) => row.problem ?? ""), whole: true },
  ], sources);
}

Page.start(async ({ subject, origin, overview, history }, main) => {
  const sections = [
    ["Pools", overview.site, poolsSection],
    ["Groups", overview.site, groupsSection],
    ["Daemons", overview.daemons.length, daemonsSection],
    ["Managers", overview.manager_count, managersSection],
    ["Workflows", overview.workflow_count, workflowsSection],
    ["Sources", true, sourcesSection],
  ].filter(([, wanted]) => wanted);
  const marks = [[null, "unknown"], [12, "partial"], [12, "stale"]].map(([value, mark], index) =>
    [index > 0 && ", ", figure({ value, [mark]: true }), ` is ${mark}`]);
  const sampled = history.times.length > 1 ? `Charts have a sample every ${Format.duration(history.step)}, and tables show the end.` : "";
  fill(main,
    h("h1", {}, subject),
    Page.note(`${Format.time(history.times[0])} to ${Format.time(overview.time)}, ${origin}. ${sampled} `, marks, "."),
    h("nav", { class: "contents" }, sections.map(([title]) => h("a", { href: `#${title.toLowerCase()}` }, title))),
    overview.notes.map(({ level, text }) => h("p", { class: level === "warning" ? "warning" : "note" }, text)),
    tiles(overview),
    sections.map(([title, , content]) => Page.section(title.toLowerCase(), title, content(overview, history))));
  for (const draw of Past.undrawn) await Page.pause().then(draw);
});
