// A workflow's tables, and the details of a job.

const viewLink = (view) => h("a", { href: `#${view.index}` }, view.label);
const isOver = (state) => state === "succeeded" || state === "failed";
const stateOf = (attempt) =>
  attempt.under_way || isOver(attempt.state) ? attempt.state.replace("_", " ") : "no result";

const hasFailed = (job) => job.attempts.at(-1)?.state === "failed";

const hostColumn = (value) =>
  textColumn("Hostname", value, (host) => (host == null ? "-" : Page.link("host", host)));

/** Say how long each hold of an attempt lasted, and why. */
const holdLines = (view, { holds }) =>
  holds.map(([start, length, reason]) => `${Format.duration(length ?? view.now - start)}${reason ? `: ${reason}` : ""}`);

/** Name the values of an invocation, which workflow.py writes as a list. */
const asInvocation = ([transformation, task, start, seconds, exitCode]) => ({
  transformation,
  task,
  start,
  seconds,
  exitCode,
});

const jobLink = (view, name, attempt) =>
  h("button", { class: "link", onclick: () => showJob(view, name, attempt) }, name);

const JOB_FIGURES = [
  { title: "Kickstart", field: "kickstart", needsPegasus: true, help: "The tasks' own run time on the execute host" },
  { title: "Mult", field: "multiplier", help: "Cores that the job counts as" },
  { title: "CPU-Time", field: "cpu_time", help: "User and system time" },
  { title: "Post", field: "post_time", help: "The POST script" },
  { title: "CondorQTime", field: "queue_time", help: "From SUBMIT to the first GRID_SUBMIT or EXECUTE" },
  { title: "Resource", field: "resource_time", help: "From GRID_SUBMIT to the first EXECUTE" },
  { title: "Runtime", field: "runtime", help: "From the last EXECUTE to JOB_TERMINATED" },
  { title: "Seqexec", field: "seqexec", needsPegasus: true, help: "The clustering wrapper's run time" },
  { title: "Seqexec-Delay", field: "seqexec_delay", needsPegasus: true, help: "Seqexec less Kickstart" },
  { title: "Exitcode", field: "exit_code", help: "Negative for a signal" },
];

const jobFigures = (view) =>
  JOB_FIGURES.filter(({ needsPegasus }) => view.measured || !needsPegasus).map(({ title, field, help }) =>
    numberColumn(title, (attempt) => attempt[field], help),
  );

function showJob(view, name, attempt = view.jobs.get(name).attempts.at(-1)) {
  if (!attempt) return Page.dialog(name, Page.note("It has not been submitted."));
  const tries = view.jobs.get(name).attempts;
  const at = (seconds) => Format.time(view.origin + seconds);
  const facts = [
    ["State", stateOf(attempt)],
    ["Sub-workflow", attempt.child && viewLink(attempt.child)],
    ["Site", attempt.site],
    ["Host", Page.link("host", attempt.host)],
    ["HTCondor job", Page.link("search", attempt.condor_id)],
    ...holdLines(view, attempt).map((line) => ["Held", line]),
    ...jobFigures(view)
      .filter(({ value }) => value(attempt) != null)
      .map(({ title, value }) => [
        title,
        Format.number(value(attempt)) + (["Mult", "Exitcode"].includes(title) ? "" : " s"),
      ]),
  ];
  const states = attempt.states.map(([state, time], index, all) => ({
    state,
    time,
    sincePrevious: index > 0 ? time - all[index - 1][1] : null,
  }));
  Page.dialog(
    `${name}, try ${attempt.try_number} of ${tries.length}`,
    tries.length > 1 &&
      h(
        "div",
        { class: "controls" },
        tries.map((one) =>
          h("button", { disabled: one === attempt, onclick: () => showJob(view, name, one) }, `Try ${one.try_number}`),
        ),
      ),
    Page.facts(facts.filter(([, value]) => value != null)),
    h("h3", {}, "States"),
    Tables.make(
      [
        textColumn("State", (row) => row.state),
        textColumn("Time", (row) => at(row.time)),
        durationColumn("Since the one before", (row) => row.sincePrevious),
      ],
      states,
    ),
    h("h3", {}, "Invocations"),
    Tables.make(
      [
        textColumn("Transformation", (row) => row.transformation),
        textColumn("Task", (row) => row.task),
        textColumn("Start", (row) => at(row.start)),
        numberColumn("Seconds", (row) => row.seconds),
        numberColumn("Exitcode", (row) => row.exitCode),
      ],
      attempt.invocations.map(asInvocation),
      { pageSize: 10, rowClass: (row) => row.exitCode !== 0 && "failed" },
    ),
  );
}

function jobTable(view) {
  const columns = [
    textColumn(
      "Job",
      (row) => row.job,
      (name, row) => jobLink(view, name, row),
    ),
    numberColumn("Try", (row) => row.try_number),
    textColumn("State", stateOf),
    hostColumn((row) => row.host),
    ...(view.measured ? [textColumn("Site", (row) => row.site)] : []),
    ...jobFigures(view),
  ];
  return Tables.make(columns, view.attempts, {
    name: "Jobs",
    empty: "No job has been submitted.",
    rowClass: (row) => row.state === "failed" && "failed",
  });
}

function summaryTable(view, totals) {
  const types = { tasks: "Tasks", jobs: "Jobs", sub_workflows: "Sub Workflows" };
  const titles = {
    succeeded: "Succeeded",
    failed: "Failed",
    incomplete: "Incomplete",
    total: "Total",
    retries: "Retries",
    total_run: "Total Run (Retries Included)",
  };
  const rows = Object.entries(totals.summary).filter(
    ([type, counts]) => type !== "tasks" || view.measured || counts.total,
  );
  const columns = Object.entries(titles).map(([field, title]) => numberColumn(title, ([, counts]) => counts[field]));
  const times = [
    ["Workflow wall time", "wall_time"],
    ["Cumulative job wall time", "job_time"],
    ["Cumulative job wall time, seen from the submit side", "submit_side_job_time"],
    ["Cumulative job badput", "badput"],
    ["Cumulative job badput, seen from the submit side", "submit_side_badput"],
  ].filter(([, field]) => view.measured || totals.times[field] != null);
  return [
    Tables.make([textColumn("Type", ([type]) => types[type]), ...columns], rows, { name: "Summary" }),
    h("br"),
    Page.facts([
      ["Workflow Retries", totals.restarts],
      ...times.map(([name, field]) => [name, Format.duration(totals.times[field])]),
    ]),
  ];
}

/** One row for each transformation, from those of its successes and of its failures. */
function transformations(totals) {
  const rows = new Map();
  for (const { name, succeeded, count, min, max, total } of totals.transformations) {
    const row = rows.get(name) ?? { name, count: 0, total: 0, min, max };
    rows.set(name, {
      ...row,
      [succeeded ? "succeeded" : "failed"]: { count, total },
      count: row.count + count,
      total: row.total + total,
      min: Math.min(row.min, min),
      max: Math.max(row.max, max),
    });
  }
  return [...rows.values()];
}

const INVOCATION_FIGURES = [
  numberColumn("Count", (row) => row.count),
  numberColumn("Succeeded", (row) => row.succeeded?.count ?? 0),
  numberColumn("Failed", (row) => row.failed?.count ?? 0),
  numberColumn("Min", (row) => row.min),
  numberColumn("Max", (row) => row.max),
  numberColumn("Mean", (row) => row.total / row.count),
  numberColumn("Total", (row) => row.total),
];

const invocationTable = (rows) =>
  Tables.make([textColumn("Transformation", (row) => row.name), ...INVOCATION_FIGURES], rows, {
    name: "Invocations",
    empty: "No invocation has ended.",
  });

const CAUSES = {
  run: { title: "Run", colour: "blue", help: "Running on an execute host" },
  queue: { title: "Queue", colour: "pale-blue", help: "Idle in HTCondor's queue, or in a grid site's" },
  held: { title: "Held", colour: "yellow", help: "On hold" },
  scripts: { title: "Scripts", colour: "purple", help: "PRE and POST scripts" },
  retries: { title: "Retries", colour: "red", help: "Earlier tries, the waits after them, and runs lost to eviction" },
  dagman: {
    title: "Waiting on DAGMan",
    colour: "grey",
    help: "No job of the path was submitted or running: DAGMan's polling and its throttles",
  },
  stopped: { title: "Stopped", colour: "pale-grey", help: "Between DAGMan's end and its restart" },
};

function criticalPath(view, views) {
  const { seconds, length, steps } = view.path;
  if (!length) return Page.note("No time has passed yet.");
  const causes = Object.entries(CAUSES).filter(([cause]) => seconds[cause] || !["held", "stopped"].includes(cause));
  const paint = (cause) => `background: var(--${CAUSES[cause].colour})`;
  const share = (part) => `${(100 * part) / length}%`;
  const track = (_, step) =>
    h(
      "span",
      { class: "track" },
      step.spans.map(([start, end, cause]) =>
        h("span", {
          style: `left: ${share(start)}; width: ${share(end - start)}; ${paint(cause)}`,
          title: `${CAUSES[cause].title}: ${Format.duration(end - start)}`,
        }),
      ),
    );
  const nested = steps.some((step) => step.view !== view.index);
  const columns = [
    textColumn(
      "Job",
      (step) => step.job,
      (name, step) => (name == null ? "(until DAGMan's end)" : jobLink(views[step.view], name)),
    ),
    ...(nested
      ? [
          textColumn(
            "Workflow",
            (step) => views[step.view].label,
            (_, step) => viewLink(views[step.view]),
          ),
        ]
      : []),
    { ...numberColumn("When", (step) => step.spans[0][0]), show: track, left: true },
    durationColumn("Total", (step) => Object.values(step.seconds).reduce((a, b) => a + b)),
    ...causes.map(([cause, { title, help }]) => durationColumn(title, (step) => step.seconds[cause], help)),
  ];
  return [
    Page.note(
      view.ended == null
        ? "The chain of jobs that leads to the newest event; it may change. "
        : "The chain of jobs that set the end time. ",
      `Its parts add up to all ${Format.duration(length)} since the start.`,
      !view.job_graph.edge_count &&
        view.jobs.size > 1 &&
        " This run has no edges, so all the time before its last job counts as waiting on DAGMan.",
    ),
    h(
      "div",
      { class: "shares" },
      causes.map(([cause, { title }]) =>
        h("span", { title, style: `width: ${share(seconds[cause])}; ${paint(cause)}` }),
      ),
    ),
    h(
      "div",
      { class: "controls" },
      causes.map(([cause, { title, colour, help }]) =>
        h(
          "span",
          { class: "key", title: help },
          Page.swatch(colour),
          `${title} `,
          h("b", {}, Format.duration(seconds[cause])),
          ` ${Format.percent(seconds[cause], length)}`,
        ),
      ),
    ),
    Tables.make(columns, steps, { name: "Critical path" }),
  ];
}
