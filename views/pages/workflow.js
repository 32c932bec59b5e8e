// The workflow report. Each workflow has a view, at #NUMBER, and its sections are at #NUMBER/SECTION.

/** Turn the lists of workflow.py into objects that refer to each other. */
function linkViews({ views, now, attempt_fields }) {
  views.forEach((view, index) => {
    Object.assign(view, { index, now: now - view.origin });
    view.jobs = new Map(view.jobs.map(([name, isSubWorkflow]) => [name, { name, isSubWorkflow, attempts: [] }]));
    view.attempts = view.attempts.map((values) => {
      const attempt = {};
      for (const [place, field] of attempt_fields.entries()) attempt[field] = values[place];
      const job = view.jobs.get(attempt.job);
      attempt.child = views[attempt.child] ?? job.child;
      job.child = attempt.child;
      job.attempts.push(attempt);
      return attempt;
    });
    for (const step of view.path.steps) {
      if (step.view === index && step.job != null) view.jobs.get(step.job).critical = true;
    }
  });
}

/** Return the views above a view, from the top down. */
function ancestors(view, views) {
  const found = new Set();
  let parent = views[view.parent];
  while (parent && !found.has(parent)) {
    found.add(parent);
    parent = views[parent.parent];
  }
  return [...found].reverse();
}

function heading(view, views) {
  const above = ancestors(view, views);
  const system = view.measured ? "Pegasus" : "DAGMan";
  const since = `${view.state === "planned" ? "planned" : "started"} ${Format.time(view.origin)}`;
  const until =
    view.ended == null ? `newest event ${Format.time(view.origin + view.now)}` : `ended ${Format.time(view.ended)}`;
  return h(
    "header",
    {},
    above.length > 0 &&
      Page.note(
        "Sub-workflow of ",
        above.map((one, index) => [index > 0 && " › ", viewLink(one)]),
      ),
    h("h1", {}, view.label, h("span", { class: `state ${view.state}` }, view.state)),
    Page.note(`${system} workflow of `, Page.link("user", view.environment.user ?? "-"), `, ${since}, ${until}. `, Page.zoneNote()),
  );
}

/** List the jobs whose last try failed, in a view and in those below it. */
function showFailedJobs(view, views) {
  const family = views.filter((one) => one === view || ancestors(one, views).includes(view));
  const failed = family.flatMap((of) => [...of.jobs.values()].filter(hasFailed).map((job) => ({ of, job })));
  const rows = failed.filter(({ job }) => !job.isSubWorkflow).map((row) => ({ ...row, last: row.job.attempts.at(-1) }));
  const columns = [
    textColumn(
      "Job",
      ({ job }) => job.name,
      (name, { of }) => jobLink(of, name),
    ),
    ...(family.length > 1 ? [textColumn("Workflow", ({ of }) => of.label)] : []),
    numberColumn("Tries", ({ job }) => job.attempts.length),
    numberColumn("Exitcode", ({ last }) => last.exit_code),
    hostColumn(({ last }) => last.host),
  ];
  Page.dialog(Format.count(rows.length, "failed job"), Tables.make(columns, rows, { name: "Failed jobs", pageSize: 50 }));
}

function headlines(view, views) {
  const { summary, times } = view.all ?? view.own;
  const scope = view.all ? ", with sub-workflows" : "";
  function done(label, { succeeded, failed, total, retries }) {
    let failures = `failed ${Format.number(failed)}`;
    if (failed && label === "Jobs") {
      failures = h("button", { class: "link", onclick: () => showFailedJobs(view, views) }, failures);
    }
    const remark = ["succeeded; ", failures, `, retries ${Format.number(retries)}`];
    return [label + scope, `${Format.number(succeeded)} of ${Format.number(total)}`, remark, failed > 0];
  }
  const [cause, seconds] = Object.entries(view.path.seconds).sort((a, b) => b[1] - a[1])[0];
  const spent = view.measured ? times.job_time : times.submit_side_job_time;
  const badput = view.measured ? times.badput : times.submit_side_badput;
  const tiles = [];
  if (times.wall_time == null) {
    tiles.push(["Time since the start", Format.duration(view.path.length)]);
  } else {
    tiles.push(["Wall time", Format.duration(times.wall_time)]);
  }
  tiles.push(done("Jobs", summary.jobs));
  if (summary.tasks.total > 0) tiles.push(done("Tasks", summary.tasks));
  tiles.push([`Job time${scope}`, Format.duration(spent), spent > 0 && `${Format.percent(badput, spent)} badput`]);
  if (seconds > 0) {
    tiles.push(["Critical path's largest part", CAUSES[cause].title, Format.percent(seconds, view.path.length)]);
  }
  return Page.tiles(tiles);
}

/** A part that can show the workflow with its sub-workflows, or alone. `make(totals)` gives {content, start?}. */
function scoped(view, make) {
  const holder = h("div");
  function show(withAll) {
    const part = make(withAll && view.all ? view.all : view.own);
    fill(holder, part.content);
    return part.start?.();
  }
  const choice = view.all && h("div", { class: "controls" }, Page.checkbox("Include sub-workflows", true, show));
  return { content: [choice, holder], start: () => show(true) };
}

function subWorkflowTable(view, views) {
  const children = views.filter((one) => one.parent === view.index);
  const totals = (one) => one.all ?? one.own;
  const jobs = new Map([...view.jobs.values()].map((job) => [job.child, job.name]));
  if (!children.length) return null;
  return [
    h("h3", {}, "Sub-workflows"),
    Tables.make(
      [
        textColumn(
          "Workflow",
          (one) => one.label,
          (_, one) => viewLink(one),
        ),
        textColumn("Job", (one) => jobs.get(one)),
        textColumn("State", (one) => one.state),
        numberColumn("Jobs", (one) => totals(one).summary.jobs.total),
        numberColumn("Failed", (one) => totals(one).summary.jobs.failed),
        durationColumn("Wall time", (one) => one.own.times.wall_time),
      ],
      children,
      { name: "Sub-workflows", pageSize: 10, rowClass: (one) => one.state === "failed" && "failed" },
    ),
  ];
}

async function showView(view, { views, warning }, main) {
  Tables.states.clear(); // another view's filters would hide this one's rows
  const execution = scoped(view, (totals) => ({ content: summaryTable(view, totals) }));
  const invocations = scoped(view, (totals) => ({ content: invocationTable(transformations(totals)) }));
  const breakdown = scoped(view, (totals) => breakdownChart(transformations(totals)));
  const gantt = ganttChart(view);
  const hosts = hostChart(view);
  const links = [];
  const usage = () =>
    Page.note("Point at a bar for its job, and click for its details or its sub-workflow. Drag to zoom.");
  function section(id, short, title, ...content) {
    links.push(Page.sectionLink(id, short, `#${view.index}/${id}`));
    return Page.section(id, title, content);
  }
  const sections = [
    section("execution", "Execution", "Workflow execution details", execution.content, subWorkflowTable(view, views)),
    section("critical-path", "Critical path", "Critical path", criticalPath(view, views)),
    section("gantt", "Gantt chart", "Workflow execution Gantt chart", usage(), gantt.content),
    section("hosts", "Hosts", "Host over time chart", usage(), hosts.content),
    section("breakdown", "Breakdown", "Invocation breakdown chart", breakdown.content),
    section("jobs", "Jobs", "Job statistics", Page.note("One row for each try, in seconds."), jobTable(view)),
    section(
      "invocations",
      "Invocations",
      "Invocation statistics",
      Page.note("Seconds, times each job's multiplier."),
      invocations.content,
    ),
    h(
      "div",
      { class: "graphs" },
      section("dax", "DAX graph", "DAX graph: the abstract workflow", taskGraph(view)),
      section("dag", "DAG graph", "DAG graph: the executable workflow", jobGraph(view)),
    ),
    section("environment", "Environment", "Workflow environment details", Page.facts(Object.entries(view.environment))),
  ];
  const back = view.parent != null && h("a", { href: `#${view.parent}/gantt` }, "↑ Parent workflow");
  fill(
    main,
    heading(view, views),
    warning && h("p", { class: "warning" }, `Incomplete: ${warning}`),
    h("nav", { class: "contents" }, back, links),
    headlines(view, views),
    sections,
  );
  Charts.sweep();
  Tables.restoreScrolling(main);
  for (const part of [execution, invocations]) part.start();
  for (const chart of [gantt, hosts, breakdown]) {
    await Page.pause();
    if (sections[0].isConnected) await chart.start?.();
  }
}

/** Show a report, and follow the address from view to view. `first` is the view for an address that names none. */
function showReport(data, main, first = 0) {
  let current;
  async function follow() {
    const [number, section] = location.hash.slice(1).split("/");
    const view = data.views[number === "" ? first : Number(number)] ?? data.views[0];
    if (view !== current) {
      current = view;
      document.querySelector("dialog")?.close();
      document.title = `${Format.printable(view.label)}: workflow report`;
      document.body.ariaBusy = true;
      scrollTo(0, 0);
      await showView(view, data, main);
      if (view !== current) return;
      document.body.ariaBusy = null;
    }
    if (section) Page.goTo(section);
  }
  linkViews(data);
  addEventListener("hashchange", follow);
  return follow();
}
