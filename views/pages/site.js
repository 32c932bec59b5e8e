// The sections of a site's page. Each takes an overview and a history, as views/site/model.py has them.

const STATUSES = ["running", "idle", "held"];

/** A column of names, which link to their pages where there are any. */
const nameColumn = (title, value, kind, subject = (row) => row) => ({
  ...textColumn(title, value),
  href: (row) => Page.addressOf(kind, subject(row)),
});

/** The column of a row's `pool` or `group`. */
const ownerColumn = (kind) =>
  nameColumn(
    titled(kind),
    (row) => row[kind],
    kind,
    (row) => ({ name: row[kind] }),
  );

const userColumn = (title, value) => nameColumn(title, value, "user", (row) => ({ name: value(row) }));

/** List what is in trouble, and then the lesser notes. */
function troubleList(troubles, notes) {
  const FIRST = 8;
  function item({ subject, text, kind, name, is_grave }) {
    const href = kind !== "holds" && Page.addressOf(kind, { name, endpoint: name, id: name });
    const link = kind === "holds" ? Page.sectionLink("holds", subject) : href && h("a", { href }, subject);
    return h("li", { class: is_grave && "grave" }, h("b", {}, link || subject), ` ${text}.`);
  }
  const rest = troubles.slice(FIRST);
  return [
    h(
      "section",
      { id: "troubles", tabindex: -1, "aria-label": "What is in trouble" },
      !troubles.length && h("b", { class: "fine" }, "Nothing is in trouble."),
      h("ul", { class: "troubles" }, troubles.slice(0, FIRST).map(item)),
      rest.length > 0 && Page.details(`${rest.length} more`, "troubles", h("ul", { class: "troubles" }, rest.map(item))),
      notes.map((text) => Page.note(text)),
    ),
  ];
}

function outageNotes({ outages }) {
  const FIRST = 3;
  function sentence({ pool, source, start, end }) {
    const period = end == null ? `since ${Format.time(start)}` : `from ${Format.period(start, end)}`;
    return Page.note(`Pool ${pool} gave no snapshot of its ${source} ${period}.`);
  }
  const newestFirst = outages.toSorted((a, b) => b.start - a.start).map(sentence);
  const rest = newestFirst.slice(FIRST);
  return [newestFirst.slice(0, FIRST), rest.length > 0 && Page.details(`${rest.length} earlier`, "outages", rest)];
}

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
    { ...textColumn("Pool", name), href: (row) => row !== site && Page.addressOf("pool", row) },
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
    outageNotes(history),
    Tables.make(columns, several ? [...pools, site] : pools, {
      name: "Pools",
      rowClass: (row) => row === site && "total",
    }),
  ];
}

function groupsSection({ groups, group_count }, history) {
  const all = Past.of(history, "group");
  const series = choices(all.length ? STATUSES : [], (status) =>
    Past.bySubject(all.filter((one) => one.name === status)),
  );
  const columns = [nameColumn("Group", (row) => row.name, "group"), ...figureColumns(STATUSES, (row) => row.jobs)];
  return h(
    "div",
    { class: "pair" },
    Past.chart(history, "Jobs by group", series),
    h("div", {}, h("h3", {}, "Jobs"), listing(columns, groups, group_count, "Groups")),
  );
}

const SHARE_LOOKS = { usage: { colour: "blue" }, quota: { colour: "red", dashed: true }, demand: { colour: "yellow" } };
const SHARE_NOTE =
  "Usage is the slot weight, by default cores, that the negotiator had charged to the group at its last cycle. " +
  "It differs from the claimed cores, which the slots report at other moments: it has matches that are not claimed " +
  "yet and claims that have just ended. A group may be over its quota where it accepts surplus.";

const shareSeries = (history, subject) =>
  Past.of(history, "share", subject).map((one) => ({ ...one, label: one.name, ...SHARE_LOOKS[one.name] }));

function sharesSection({ shares }, history) {
  // Demand can be many times the quota, and would flatten the other two.
  const series = choices(Past.subjects(history, "share"), (subject) =>
    shareSeries(history, subject).filter((one) => one.name !== "demand"),
  );
  const excess = ({ usage, quota }) => (usage.value == null || quota.value == null ? null : usage.value - quota.value);
  const standing = {
    title: "Standing",
    trouble: (row) => excess(row) > 0,
    value: (row) => (excess(row) > 0 ? `${Format.number(excess(row), 1)} over quota` : ""),
    show: (words) => h("span", { class: "partial" }, words),
  };
  const hasRivals = new Set(shares.map((row) => row.negotiator)).size > new Set(shares.map((row) => row.pool)).size;
  const columns = [
    ownerColumn("group"),
    ownerColumn("pool"),
    ...(hasRivals ? [textColumn("Negotiator", (row) => row.negotiator)] : []),
    ...figureColumns(["usage", "quota", "demand"], (row) => row),
    standing,
  ];
  return [
    h(
      "div",
      { class: "pair" },
      Past.chart(history, "Usage and quota", series),
      h("div", {}, h("h3", {}, "In slot weight"), Tables.make(columns, shares, { name: "Fair share", pageSize: 10 })),
    ),
    Page.note(SHARE_NOTE),
  ];
}

function holdsSection({ holds, black_holes }) {
  const holdColumns = [textColumn("Reason", (row) => row.reason), figureColumn("Jobs", (row) => row.jobs)];
  const holeColumns = [
    nameColumn("Host", (row) => row.host, "host", (row) => ({ name: row.host })),
    ownerColumn("pool"),
    numberColumn("Runs", (row) => row.runs),
    { ...numberColumn("Failed or lost", (row) => row.bad / row.runs), show: percent },
    { ...numberColumn("Elsewhere", (row) => row.expected_bad / row.compared, "Of the same users' runs"), show: percent },
  ];
  const noHole = "No host failed or lost jobs far more often than the same users' jobs did elsewhere.";
  return h(
    "div",
    { class: "pair" },
    h("div", {}, h("h3", {}, "Held jobs"), Tables.make(holdColumns, holds, { name: "Held jobs", pageSize: 10 })),
    black_holes &&
      h(
        "div",
        {},
        h("h3", {}, "Black holes, in the day before"),
        Tables.make(holeColumns, black_holes, { name: "Black holes", pageSize: 10, empty: noHole }),
      ),
  );
}

function daemonsSection({ daemons }, history) {
  const all = Past.of(history, "daemon").filter((one) => one.values.some((value) => value != null));
  const kinds = [...new Set(all.map((one) => one.name))].sort().reverse();
  const columns = [
    textColumn("Daemon", (row) => row.name),
    textColumn("Kind", (row) => row.kind),
    textColumn(
      "Pool",
      (row) => row.pools.join(", "),
      (_, row) => row.pools.map((name, index) => [index > 0 && ", ", Page.link("pool", name)]),
    ),
    figureColumn("Busy", (row) => row.duty_cycle, percent),
    figureColumn("Last heard", (row) => row.silence, Format.duration),
    figureColumn("Last cycle", (row) => row.cycle, Format.duration),
    ...figureColumns(STATUSES, (row) => row.jobs),
    healthColumn,
  ];
  const series = choices(kinds, (kind) => Past.bySubject(all.filter((one) => one.name === kind)));
  return [Past.chart(history, "Duty cycle", series, { percent: true }), Tables.make(columns, daemons, { name: "Daemons" })];
}

function managersSection({ managers, manager_count }, history) {
  const series = choices(Past.subjects(history, "manager"), (name) => Past.byName(Past.of(history, "manager", name)));
  const columns = [
    nameColumn("Project", (row) => row.project, "manager"),
    userColumn("Owner", (row) => row.owner),
    textColumn("System", (row) => row.system),
    textColumn("Address", (row) => row.endpoint),
    ...figureColumns(["waiting", "running", "done", "failed"], (row) => row.tasks),
    ...figureColumns(["workers", "cores"], (row) => row),
    figureColumn("Cores in use", (row) => row.cores_in_use),
    healthColumn,
  ];
  return [Past.chart(history, "Tasks", series, { fleeting: true }), listing(columns, managers, manager_count, "Managers")];
}

function workflowsSection({ workflows, workflow_count }, history) {
  const series = choices(Past.subjects(history, "workflow"), (name) =>
    Past.byName(Past.of(history, "workflow", name)).reverse(),
  );
  const columns = [
    nameColumn("Workflow", (row) => row.label, "workflow"),
    userColumn("User", (row) => row.user),
    figureColumn("Done", (row) => row.progress, percent),
    ...figureColumns(["waiting", "idle", "running", "held", "succeeded", "failed"], (row) => row.jobs),
    figureColumn("Retries", (row) => row.retries),
    { ...textColumn("State", (row) => row.state), show: (state, row) => verdict(state, state === "failed", row.stale) },
    { ...textColumn("Id", (row) => row.id), whole: true },
  ];
  return [
    Past.chart(history, "Jobs by state", series, { stacked: true, fleeting: true }),
    listing(columns, workflows, workflow_count, "Workflows"),
  ];
}

function sourcesSection({ sources }) {
  return Tables.make(
    [
      ownerColumn("pool"),
      textColumn("Source", (row) => row.source),
      timeColumn("Last snapshot", (row) => row.time),
      { ...textColumn("State", (row) => row.state), show: (state) => verdict(state, state !== "current") },
      { ...textColumn("Problem", (row) => Format.localised(row.problem ?? "")), whole: true },
    ],
    sources,
    { name: "Sources" },
  );
}

/** Return the sections that have something to show, as {id, title, content}. */
function siteSections(overview, history) {
  const hasHolds = overview.holds.length > 0 || overview.black_holes?.length > 0;
  const sections = [
    { title: "Pools", wanted: overview.site, make: poolsSection },
    { title: "Groups", wanted: overview.site, make: groupsSection },
    { title: "Fair share", id: "shares", wanted: overview.shares.length > 0, make: sharesSection },
    { title: "Holds and failures", id: "holds", wanted: hasHolds, make: holdsSection },
    { title: "Daemons", wanted: overview.daemons.length > 0, make: daemonsSection },
    { title: "Managers", wanted: overview.manager_count, make: managersSection },
    { title: "Workflows", wanted: overview.workflow_count, make: workflowsSection },
    { title: "Sources", wanted: true, make: sourcesSection },
  ];
  return sections
    .filter((section) => section.wanted)
    .map(({ title, id = title.toLowerCase(), make }) => ({ id, title, content: make(overview, history) }));
}

/** Return all of a site's page that is below its heading. `more` are further sections. */
function siteContent({ overview, history, troubles, notes }, more = []) {
  const sections = siteSections(overview, history);
  sections.splice(-1, 0, ...more);
  const isKnown = overview.sources.length > 0 || troubles.length > 0;
  const sampled = history.has_means ? "the mean of each" : "a sample every";
  const charts = [`Charts have ${sampled} ${Format.duration(history.step)}. `, Past.hint(), " "];
  return [
    h(
      "nav",
      { class: "contents", "aria-label": "Sections" },
      sections.map(({ id, title }) => Page.sectionLink(id, title)),
    ),
    isKnown ? troubleList(troubles, notes) : h("p", { class: "warning" }, "No poll is known of this time."),
    tiles(overview),
    Page.note(history.times.length > 1 && charts, marksKey()),
    sections.map(({ id, title, content }) => Page.section(id, title, content)),
  ];
}
