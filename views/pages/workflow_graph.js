// The graphs of tasks and of jobs. They come collapsed and laid out.

/** Choose a node's look, given how many of its members are in each state. */
function stateClass(counts) {
  if (counts.has("failed")) return "failed";
  const [state] = counts.keys();
  if (counts.size === 1 && ["succeeded", "waiting"].includes(state)) return state;
  return "active";
}

/** Draw a graph. `describe(name)` gives {name, kind?, job?, state}. */
function graphOf(view, graph, noun, describe) {
  if (!graph.node_count) {
    return Page.note(view.measured ? `No ${noun} is known.` : `A plain DAGMan run has no ${noun}s.`);
  }
  const COLUMN = 196;
  const WIDTH = 182;
  const ROW = 70;
  const HEIGHT = 40;

  function showMembers(members) {
    const [{ job }] = members;
    if (members.length === 1 && job) {
      if (job.child) {
        location.hash = job.child.index;
      } else {
        showJob(view, job.name);
      }
      return;
    }
    const jobColumn = textColumn(
      "Job",
      (row) => row.job?.name,
      (name) => (name == null ? "-" : jobLink(view, name)),
    );
    const taskColumns =
      noun === "task" ? [textColumn("Task", (row) => row.name), textColumn("Transformation", (row) => row.kind)] : [];
    const columns = [...taskColumns, jobColumn, textColumn("State", (row) => row.state)];
    const options = { pageSize: 15, rowClass: (row) => row.state === "failed" && "failed" };
    Page.dialog(Format.count(members.length, noun), Tables.make(columns, members, options));
  }

  function node({ row, kinds, members: names }, index) {
    const members = names.map(describe);
    const many = members.length > 1;
    const counts = new Map();
    for (const { state } of members) counts.set(state, (counts.get(state) ?? 0) + 1);
    const failed = counts.get("failed");
    const [state] = counts.keys();
    const kind = kinds.length > 2 ? `${Format.number(kinds.length)} kinds` : kinds.join(", ");
    let title = names[0];
    let remark = state;
    if (many) {
      title = kind;
      remark = `× ${Format.number(members.length)}`;
      if (failed) remark += `, ${Format.number(failed)} failed`;
    } else if (noun === "task") {
      title = kind;
      remark = names[0];
    }
    const classes = ["node", stateClass(counts)];
    if (many) classes.push("many");
    if (members.some(({ job }) => job?.isSubWorkflow)) classes.push("sub-workflow");
    if (members.some(({ job }) => job?.critical)) classes.push("critical");
    const tally = [...counts].map(([name, count]) => `${Format.number(count)} ${name}`).join(", ");
    return h(
      "button",
      {
        class: classes.join(" "),
        onclick: () => showMembers(members),
        title: Format.printable(`${title}: ${tally}`),
        style: `left: ${graph.centres[index] * COLUMN - WIDTH / 2}px; top: ${row * ROW}px; width: ${WIDTH}px; height: ${HEIGHT}px`,
      },
      Format.shortened(title, 25),
      h("small", {}, Format.shortened(remark, 27)),
    );
  }

  function edge(route, index) {
    const xs = route.map((place) => place * COLUMN);
    const top = graph.groups[graph.edges[index][0]].row * ROW;
    const tip = 6;
    const parts = xs.slice(1).map((x, step) => {
      const from = top + step * ROW + HEIGHT;
      const to = from + ROW - HEIGHT - tip;
      const middle = (from + to) / 2;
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
    h(
      "div",
      { class: "scrolls" },
      h("div", { class: "graph", style: size }, h("svg", {}, graph.routes.map(edge)), graph.groups.map(node)),
    ),
  ];
}

const jobState = (job) => (job?.attempts.length ? stateOf(job.attempts.at(-1)) : "waiting");

const jobGraph = (view) =>
  graphOf(view, view.job_graph, "job", (name) => ({
    name,
    job: view.jobs.get(name),
    state: jobState(view.jobs.get(name)),
  }));

/** A task goes by its own exit code in its job's last try, as in the summary. */
function taskGraph(view) {
  const codes = new Map();
  const tasks = new Map();
  for (const job of view.jobs.values()) {
    const invocations = job.attempts.at(-1)?.invocations ?? [];
    for (const { task, exitCode } of invocations.map(asInvocation)) codes.set(task, exitCode);
  }
  for (const [name, kind, jobName] of view.tasks) {
    const job = view.jobs.get(jobName);
    let state = jobState(job);
    if (codes.has(name)) {
      state = codes.get(name) ? "failed" : "succeeded";
    } else if (isOver(state) && !job.isSubWorkflow) {
      state = "no result";
    }
    tasks.set(name, { name, kind, job, state });
  }
  return graphOf(view, view.task_graph, "task", (name) => tasks.get(name));
}
