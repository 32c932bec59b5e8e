// The graphs of tasks and of jobs. They come collapsed and laid out.

/** `describe(name)` gives {name, kind?, job?, state}. */
function graphOf(view, graph, noun, describe) {
  if (!graph.node_count) return Page.note(view.measured ? `No ${noun} is known.` : `A plain DAGMan run has no ${noun}s.`);
  const COLUMN = 196, WIDTH = 182, ROW = 70, HEIGHT = 40;

  function showMembers(members) {
    const [{ job }] = members;
    if (members.length === 1 && job) return job.child ? (location.hash = job.child.index) : showJob(view, job.name);
    const jobColumn = text("Job", (row) => row.job?.name, (name) => (name == null ? "-" : jobLink(view, name)));
    const taskColumns = noun === "task" ? [text("Task", (row) => row.name), text("Transformation", (row) => row.kind)] : [];
    const columns = [...taskColumns, jobColumn, text("State", (row) => row.state)];
    const options = { pageSize: 15, rowClass: (row) => row.state === "failed" && "failed" };
    Page.dialog(Format.count(members.length, noun), Tables.make(columns, members, options));
  }

  function node({ row, kinds, members: names }, index) {
    const members = names.map(describe), many = members.length > 1, counts = new Map();
    for (const { state } of members) counts.set(state, (counts.get(state) ?? 0) + 1);
    const failed = counts.get("failed"), [state] = counts.keys();
    const settled = counts.size === 1 && ["succeeded", "waiting"].includes(state);
    const kind = kinds.length > 2 ? `${Format.number(kinds.length)} kinds` : kinds.join(", ");
    const [title, remark] = many
      ? [kind, `× ${Format.number(members.length)}${failed ? `, ${Format.number(failed)} failed` : ""}`]
      : noun === "task" ? [kind, names[0]] : [names[0], state];
    const classes = [
      "node", failed ? "failed" : settled ? state : "active", many && "many",
      members.some(({ job }) => job?.isSubWorkflow) && "sub-workflow", members.some(({ job }) => job?.critical) && "critical",
    ];
    return h("button", {
      class: classes.filter(Boolean).join(" "), onclick: () => showMembers(members),
      title: Format.printable(`${title}: ${[...counts].map(([name, count]) => `${Format.number(count)} ${name}`).join(", ")}`),
      style: `left: ${graph.centres[index] * COLUMN - WIDTH / 2}px; top: ${row * ROW}px; width: ${WIDTH}px; height: ${HEIGHT}px`,
    }, Format.shortened(title, 25), h("small", {}, Format.shortened(remark, 27)));
  }

  function edge(route, index) {
    const xs = route.map((place) => place * COLUMN), top = graph.groups[graph.edges[index][0]].row * ROW, tip = 6;
    const parts = xs.slice(1).map((x, step) => {
      const from = top + step * ROW + HEIGHT, to = from + ROW - HEIGHT - tip, middle = (from + to) / 2;
      return `${step ? "L" : "M"}${xs[step]} ${from} C${xs[step]} ${middle} ${x} ${middle} ${x} ${to}`;
    });
    const arrow = `M${xs.at(-1)} ${top + parts.length * ROW} l-4 -${tip} h8 z`;
    return [h("path", { d: parts.join(" ") }), h("path", { class: "arrow", d: arrow })];
  }

  const size = `width: ${graph.width * COLUMN}px; height: ${graph.groups.at(-1).row * ROW + HEIGHT + 4}px`;
  return [
    Page.note(
      `${Format.count(graph.node_count, noun)} and ${Format.count(graph.edge_count, "edge")}. `,
      graph.groups.length < graph.node_count && "A stack holds like nodes; click to list them. ",
      "The critical path is tinted. Edges that others imply are not drawn.",
      graph.dangling > 0 && ` Left out, with an unknown end: ${Format.count(graph.dangling, "edge")}.`,
      graph.cyclic > 0 && ` Left out, closing a cycle: ${Format.count(graph.cyclic, "edge")}.`,
    ),
    h("div", { class: "scrolls" }, h("div", { class: "graph", style: size }, h("svg", {}, graph.routes.map(edge)), graph.groups.map(node))),
  ];
}

const jobState = (job) => (job?.attempts.length ? stateOf(job.attempts.at(-1)) : "waiting");

const jobGraph = (view) =>
  graphOf(view, view.job_graph, "job", (name) => ({ name, job: view.jobs.get(name), state: jobState(view.jobs.get(name)) }));

/** A task goes by its own exit code in its job's last try, as in the summary. */
function taskGraph(view) {
  const codes = new Map(), tasks = new Map();
  for (const job of view.jobs.values()) {
    for (const [, task, , , code] of job.attempts.at(-1)?.invocations ?? []) codes.set(task, code);
  }
  for (const [name, kind, jobName] of view.tasks) {
    const job = view.jobs.get(jobName), ofJob = jobState(job), over = /succeeded|failed/.test(ofJob) && !job.isSubWorkflow;
    const state = codes.has(name) ? (codes.get(name) ? "failed" : "succeeded") : over ? "no result" : ofJob;
    tasks.set(name, { name, kind, job, state });
  }
  return graphOf(view, view.task_graph, "task", (name) => tasks.get(name));
}
