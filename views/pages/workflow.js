// The workflow report. Each workflow has a view, at #NUMBER, and its sections are at #NUMBER/SECTION.

/** Turn the lists of workflow.py into objects that refer to each other. */
function linkViews({ views, now, attempt_fields }) {
  views.forEach((view, index) => {
    Object.assign(view, { index, now: now - view.origin });
    view.jobs = new Map(view.jobs.map(([name, isSubWorkflow]) => [name, { name, isSubWorkflow, attempts: [] }]));
    view.attempts = view.attempts.map((values) => {
      const attempt = {};
      attempt_fields.forEach((field, place) => (attempt[field] = values[place]));
      const job = view.jobs.get(attempt.job);
      job.child = attempt.child = views[attempt.child] ?? job.child;
      job.attempts.push(attempt);
      return attempt;
    });
    for (const step of view.path.steps) if (step.view === index && step.job != null) view.jobs.get(step.job).critical = true;
  });
}

function heading(view, views) {
  const above = new Set();
  for (let one = views[view.parent]; one && !above.has(one); one = views[one.parent]) above.add(one);
  const until = view.ended == null ? `newest event ${Format.time(view.origin + view.now)}` : `ended ${Format.time(view.ended)}`;
  return h("header", {},
    above.size > 0 && Page.note("Sub-workflow of ", [...above].reverse().map((one, index) => [index > 0 && " › ", viewLink(one)])),
    h("h1", {}, view.label, h("span", { class: `state ${view.state}` }, view.state)),
    Page.note(`${view.measured ? "Pegasus" : "DAGMan"} workflow, ${view.state === "planned" ? "planned" : "started"} ${Format.time(view.origin)}, ${until}`));
}

function headlines(view) {
  const { summary, times } = view.all ?? view.own, scope = view.all ? ", with sub-workflows" : "";
  const done = (label, { succeeded, failed, total, retries }) =>
    [label + scope, `${Format.number(succeeded)} of ${Format.number(total)}`, `succeeded; failed ${Format.number(failed)}, retries ${Format.number(retries)}`];
  const [cause, seconds] = Object.entries(view.path.seconds).sort((a, b) => b[1] - a[1])[0];
  const [spent, bad] = view.measured ? [times.job_time, times.badput] : [times.submit_side_job_time, times.submit_side_badput];
  return Page.tiles([
    times.wall_time == null ? ["Time since the start", Format.duration(view.path.length)] : ["Wall time", Format.duration(times.wall_time)],
    done("Jobs", summary.jobs),
    summary.tasks.total > 0 && done("Tasks", summary.tasks),
    [`Job time${scope}`, Format.duration(spent), spent > 0 && `${Format.percent(bad, spent)} badput`],
    seconds > 0 && ["Critical path's largest part", CAUSES[cause][0], Format.percent(seconds, view.path.length)],
  ].filter(Boolean));
}

/** A part that can show the workflow with its sub-workflows, or alone. `make(totals)` gives {content, start?}. */
function scoped(view, make) {
  const holder = h("div");
  function show(withAll) {
    const part = make((withAll && view.all) || view.own);
    fill(holder, part.content);
    return part.start?.();
  }
  const choice = view.all && h("div", { class: "controls" }, Page.checkbox("Include sub-workflows", true, show));
  return { content: [choice, holder], start: () => show(true) };
}

function subWorkflowTable(view, views) {
  const children = views.filter((one) => one.parent === view.index), totals = (one) => one.all ?? one.own;
  const jobs = new Map([...view.jobs.values()].map((job) => [job.child, job.name]));
  return children.length > 0 && [h("h3", {}, "Sub-workflows"), Tables.make([
    text("Workflow", (one) => one.label, (_, one) => viewLink(one)), text("Job", (one) => jobs.get(one)),
    text("State", (one) => one.state), figure("Jobs", (one) => totals(one).summary.jobs.total),
    figure("Failed", (one) => totals(one).summary.jobs.failed), lasting("Wall time", (one) => one.own.times.wall_time),
  ], children, { pageSize: 10, rowClass: (one) => one.state === "failed" && "failed" })];
}

async function showView(view, { views, warning }, main) {
  const execution = scoped(view, (totals) => ({ content: summaryTable(view, totals) }));
  const invocations = scoped(view, (totals) => ({ content: invocationTable(transformations(totals)) }));
  const breakdown = scoped(view, (totals) => breakdownChart(transformations(totals)));
  const gantt = ganttChart(view), hosts = hostChart(view), links = [];
  const usage = () => Page.note("Point at a bar for its job, and click for its details or its sub-workflow. Drag to zoom.");
  function section(id, short, title, ...content) {
    links.push(h("a", { href: `#${view.index}/${id}` }, short));
    return Page.section(id, title, content);
  }
  const sections = [
    section("execution", "Execution", "Workflow execution details", execution.content, subWorkflowTable(view, views)),
    section("critical-path", "Critical path", "Critical path", criticalPath(view, views)),
    section("gantt", "Gantt chart", "Workflow execution Gantt chart", usage(), gantt.content),
    section("hosts", "Hosts", "Host over time chart", usage(), hosts.content),
    section("breakdown", "Breakdown", "Invocation breakdown chart", breakdown.content),
    section("jobs", "Jobs", "Job statistics", Page.note("One row for each try, in seconds."), jobTable(view)),
    section("invocations", "Invocations", "Invocation statistics", Page.note("Seconds, times each job's multiplier."), invocations.content),
    h("div", { class: "pair" },
      section("dax", "DAX graph", "DAX graph: the abstract workflow", taskGraph(view)),
      section("dag", "DAG graph", "DAG graph: the executable workflow", jobGraph(view))),
    section("environment", "Environment", "Workflow environment details", Page.facts(Object.entries(view.environment))),
  ];
  const back = view.parent != null && h("a", { href: `#${view.parent}/gantt` }, "↑ Parent workflow");
  fill(main, heading(view, views), warning && h("p", { class: "warning" }, `Incomplete: ${warning}`),
    h("nav", { class: "contents" }, back, links), headlines(view), sections);
  Charts.refresh();
  for (const part of [execution, invocations]) part.start();
  for (const chart of [gantt, hosts, breakdown]) {
    await Page.pause();
    if (sections[0].isConnected) await chart.start?.();
  }
}

Page.start((data, main) => {
  let current;
  async function follow() {
    const [number, section] = location.hash.slice(1).split("/"), view = data.views[Number(number)] ?? data.views[0];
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
    if (section) document.getElementById(section)?.scrollIntoView();
  }
  linkViews(data);
  addEventListener("hashchange", follow);
  return follow();
});
