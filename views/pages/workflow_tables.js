// A workflow's tables, and the details of a job.

const text = (title, value, show) => ({ title, value, show });
const figure = (title, value, help) => ({ title, value, help, number: true });
const lasting = (title, value, help) => ({ ...figure(title, value, help), show: (seconds) => (seconds ? Format.duration(seconds) : "-") });
const viewLink = (view) => h("a", { href: `#${view.index}` }, view.label);
const stateOf = (attempt) => (attempt.under_way || /succeeded|failed/.test(attempt.state) ? attempt.state.replace("_", " ") : "no result");
const jobLink = (view, name, attempt) => h("button", { class: "link", onclick: () => showJob(view, name, attempt) }, name);

// Title, field, whether it needs Pegasus, and meaning.
const JOB_FIGURES = [
  ["Kickstart", "kickstart", true, "The tasks' own run time on the execute host"],
  ["Mult", "multiplier", false, "Cores that the job counts as"],
  ["CPU-Time", "cpu_time", false, "User and system time"],
  ["Post", "post_time", false, "The POST script"],
  ["CondorQTime", "queue_time", false, "From SUBMIT to the first GRID_SUBMIT or EXECUTE"],
  ["Resource", "resource_time", false, "From GRID_SUBMIT to the first EXECUTE"],
  ["Runtime", "runtime", false, "From the last EXECUTE to JOB_TERMINATED"],
  ["Seqexec", "seqexec", true, "The clustering wrapper's run time"],
  ["Seqexec-Delay", "seqexec_delay", true, "Seqexec less Kickstart"],
  ["Exitcode", "exit_code", false, "Negative for a signal"],
];

const jobFigures = (view) =>
  JOB_FIGURES.filter(([, , measured]) => view.measured || !measured)
    .map(([title, field, , help]) => figure(title, (attempt) => attempt[field], help));

function showJob(view, name, attempt = view.jobs.get(name).attempts.at(-1)) {
  if (!attempt) return Page.dialog(name, Page.note("It has not been submitted."));
  const tries = view.jobs.get(name).attempts, at = (seconds) => Format.time(view.origin + seconds);
  const facts = [
    ["State", stateOf(attempt)], ["Sub-workflow", attempt.child && viewLink(attempt.child)],
    ["Site", attempt.site], ["Host", attempt.host], ["HTCondor job", attempt.condor_id],
    ...jobFigures(view).filter(({ value }) => value(attempt) != null).map(({ title, value }) =>
      [title, Format.number(value(attempt)) + (["Mult", "Exitcode"].includes(title) ? "" : " s")]),
  ];
  const states = attempt.states.map(([state, time], index, all) => [state, time, index ? time - all[index - 1][1] : null]);
  Page.dialog(
    `${name}, try ${attempt.try_number} of ${tries.length}`,
    tries.length > 1 && h("div", { class: "controls" }, tries.map((one) =>
      h("button", { disabled: one === attempt, onclick: () => showJob(view, name, one) }, `Try ${one.try_number}`))),
    Page.facts(facts.filter(([, value]) => value != null)),
    h("h3", {}, "States"),
    Tables.make([text("State", (row) => row[0]), text("Time", (row) => at(row[1])), lasting("Since the one before", (row) => row[2])], states),
    h("h3", {}, "Invocations"),
    Tables.make([
      text("Transformation", (row) => row[0]), text("Task", (row) => row[1]), text("Start", (row) => at(row[2])),
      figure("Seconds", (row) => row[3]), figure("Exitcode", (row) => row[4]),
    ], attempt.invocations, { pageSize: 10, rowClass: (row) => row[4] !== 0 && "failed" }),
  );
}

function jobTable(view) {
  const columns = [
    text("Job", (row) => row.job, (name, row) => jobLink(view, name, row)),
    figure("Try", (row) => row.try_number),
    text("State", stateOf),
    ...(view.measured ? [text("Site", (row) => row.site)] : []),
    ...jobFigures(view),
    text("Hostname", (row) => row.host),
  ];
  return Tables.make(columns, view.attempts, { empty: "No job has been submitted.", rowClass: (row) => row.state === "failed" && "failed" });
}

function summaryTable(view, totals) {
  const types = { tasks: "Tasks", jobs: "Jobs", sub_workflows: "Sub Workflows" };
  const titles = {
    succeeded: "Succeeded", failed: "Failed", incomplete: "Incomplete", total: "Total", retries: "Retries",
    total_run: "Total Run (Retries Included)",
  };
  const rows = Object.entries(totals.summary).filter(([type, counts]) => type !== "tasks" || view.measured || counts.total);
  const columns = Object.entries(titles).map(([field, title]) => figure(title, ([, counts]) => counts[field]));
  const times = [
    ["Workflow wall time", "wall_time"], ["Cumulative job wall time", "job_time"],
    ["Cumulative job wall time, seen from the submit side", "submit_side_job_time"],
    ["Cumulative job badput", "badput"], ["Cumulative job badput, seen from the submit side", "submit_side_badput"],
  ].filter(([, field]) => view.measured || totals.times[field] != null);
  return [
    Tables.make([text("Type", ([type]) => types[type]), ...columns], rows),
    h("br"),
    Page.facts([["Workflow Retries", totals.restarts], ...times.map(([name, field]) => [name, Format.duration(totals.times[field])])]),
  ];
}

/** One row for each transformation, from those of its successes and of its failures. */
function transformations(totals) {
  const rows = new Map();
  for (const { name, succeeded, count, min, max, total } of totals.transformations) {
    const row = rows.get(name) ?? { name, count: 0, total: 0, min, max };
    rows.set(name, {
      ...row, [succeeded ? "succeeded" : "failed"]: { count, total },
      count: row.count + count, total: row.total + total, min: Math.min(row.min, min), max: Math.max(row.max, max),
    });
  }
  return [...rows.values()];
}

const INVOCATION_FIGURES = [
  figure("Count", (row) => row.count),
  figure("Succeeded", (row) => row.succeeded?.count ?? 0),
  figure("Failed", (row) => row.failed?.count ?? 0),
  figure("Min", (row) => row.min),
  figure("Max", (row) => row.max),
  figure("Mean", (row) => row.total / row.count),
  figure("Total", (row) => row.total),
];

const invocationTable = (rows) =>
  Tables.make([text("Transformation", (row) => row.name), ...INVOCATION_FIGURES], rows, { empty: "No invocation has ended." });

const CAUSES = {
  run: ["Run", "blue", "Running on an execute host"],
  queue: ["Queue", "pale-blue", "Idle in HTCondor's queue, or in a grid site's"],
  held: ["Held", "yellow", "On hold"],
  scripts: ["Scripts", "purple", "PRE and POST scripts"],
  retries: ["Retries", "red", "Earlier tries, the waits after them, and runs lost to eviction"],
  dagman: ["Waiting on DAGMan", "grey", "No job of the path was submitted or running: DAGMan's polling and its throttles"],
  stopped: ["Stopped", "pale-grey", "Between DAGMan's end and its restart"],
};

function criticalPath(view, views) {
  const { seconds, length, steps } = view.path;
  if (!length) return Page.note("No time has passed yet.");
  const causes = Object.entries(CAUSES).filter(([cause]) => seconds[cause] || !["held", "stopped"].includes(cause));
  const paint = (cause) => `background: var(--${CAUSES[cause][1]})`, share = (part) => `${(100 * part) / length}%`;
  const track = (_, step) =>
    h("span", { class: "track" }, step.spans.map(([start, end, cause]) =>
      h("span", {
        style: `left: ${share(start)}; width: ${share(end - start)}; ${paint(cause)}`,
        title: `${CAUSES[cause][0]}: ${Format.duration(end - start)}`,
      })));
  const nested = steps.some((step) => step.view !== view.index);
  const columns = [
    text("Job", (step) => step.job, (name, step) => (name == null ? "(until DAGMan's end)" : jobLink(views[step.view], name))),
    ...(nested ? [text("Workflow", (step) => views[step.view].label, (_, step) => viewLink(views[step.view]))] : []),
    { ...figure("When", (step) => step.spans[0][0]), show: track, left: true },
    lasting("Total", (step) => Object.values(step.seconds).reduce((a, b) => a + b)),
    ...causes.map(([cause, [title, , help]]) => lasting(title, (step) => step.seconds[cause], help)),
  ];
  return [
    Page.note(
      view.ended == null ? "The chain of jobs that leads to the newest event; it may change. " : "The chain of jobs that set the end time. ",
      `Its parts add up to all ${Format.duration(length)} since the start.`,
      !view.job_graph.edge_count && view.jobs.size > 1 && " This run has no edges, so all the time before its last job counts as waiting on DAGMan.",
    ),
    h("div", { class: "shares" }, causes.map(([cause, [title]]) => h("span", { title, style: `width: ${share(seconds[cause])}; ${paint(cause)}` }))),
    h("div", { class: "controls" }, causes.map(([cause, [title, colour, help]]) =>
      h("span", { class: "key", title: help }, Page.swatch(colour), `${title} `, h("b", {}, Format.duration(seconds[cause])), ` ${Format.percent(seconds[cause], length)}`))),
    Tables.make(columns, steps),
  ];
}
