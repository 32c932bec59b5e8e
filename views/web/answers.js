// The answers of `why`, `job`, `host`, `waste` and `usage`, as parts of a page.

const lead = (text) => h("p", { class: "verdict" }, Format.localised(text));
const bulleted = (items) => h("ul", { class: "plain" }, items.map((item) => h("li", {}, Format.localised(item))));
const notKnown = (unknowns) => unknowns.length > 0 && [h("h3", {}, "Not known"), bulleted(unknowns)];

/** Format an amount with about three digits. */
function amount(value) {
  return figure({ value }, (known) => Format.number(known, Math.abs(known) >= 100 ? 0 : Math.abs(known) >= 1 ? 1 : 3));
}

const amountColumn = (title, value, help) => ({ ...numberColumn(title, value, help), show: amount });
const wholeColumn = (title, value) => ({ ...textColumn(title, value), whole: true });
const linkColumn = (title, value, kind) => nameColumn(title, value, kind, (row) => ({ name: value(row) }));

/** A job goes by its id, and its schedd's name without the domain. */
const shortJobId = (id) => id?.replace(/^([^#]*?)(?:\.[^.#]+\.[^.#]+)?#([^#]*).*/, "$2 of $1") ?? "-";
const jobColumn = (value) => ({ ...linkColumn("Job", value, "job"), show: shortJobId });

function stateColumn(title, value) {
  const isBad = (state) => ["failed", "held", "lost"].includes(state);
  const show = (state) => h("span", { class: isBad(state) && "trouble" }, state ?? "-");
  return { ...textColumn(title, value, show), trouble: (row) => isBad(value(row)) };
}

/** `whose` is {pool}, {group} or {user}, here and below. */
const usageContent = (whose, by) =>
  Frame.later(Frame.address("/api/usage", { ...whose, by }), ({ usage }) => usageTable(usage, by, `Usage by ${by}`));

const wasteContent = (whose, by) => Frame.later(Frame.address("/api/waste", { ...whose, by }), wasteTables);

function usageTable(rows, kind, title) {
  const columns = [
    { ...linkColumn(titled(kind), (row) => row.name, kind), show: (name) => name ?? "none" },
    numberColumn("Jobs", (row) => row.jobs),
    amountColumn("Core-hours", (row) => row.core_hours),
    amountColumn("Interrupted", (row) => row.lost_core_hours, "Core-hours that were cut short, as by an eviction"),
    ...(rows.some((row) => row.gpu_hours) ? [amountColumn("GPU-hours", (row) => row.gpu_hours)] : []),
    { ...numberColumn("CPU efficiency", (row) => row.cpu_efficiency), show: (value) => figure({ value }, percent) },
  ];
  return [
    Page.note("Of the jobs that finished in the range."),
    Tables.make(columns, rows, { name: title, pageSize: 10, empty: "No job finished in this range." }),
  ];
}

function wasteTables({ waste, advice }) {
  if (!waste.total) return Page.note("No job that held a slot finished in this range.");
  const [by] = waste.by;
  const name = (row) => row.key[by] ?? "unknown";
  const lost = (title, cause) => amountColumn(title, (row) => row.lost_core_hours[cause], "Core-hours");
  const hasGpus = waste.total.unused_gpu_hours !== 0;
  const columns = [
    by === "user" ? userColumn("User", name) : textColumn("Batch", name),
    numberColumn("Jobs", (row) => row.jobs),
    amountColumn("Core-hours", (row) => row.core_hours),
    amountColumn("Unused", (row) => row.unused_core_hours, "Core-hours"),
    lost("Evicted", "evictions"),
    lost("Held", "holds"),
    ...(waste.total.lost_core_hours.unsettled ? [lost("Evicted or held", "unsettled")] : []),
    lost("Failed", "failures"),
    lost("Removed", "removals"),
    amountColumn("Unused GB-hours", (row) => row.unused_gb_hours),
    ...(hasGpus ? [amountColumn("Unused GPU-hours", (row) => row.unused_gpu_hours)] : []),
  ];
  const advised = waste.rows.map((row, index) => ({ row, sentences: advice[index] })).filter((one) => one.sentences.length);
  const adviceColumns = [
    textColumn(titled(by), ({ row }) => name(row)),
    { ...wholeColumn("Advice", ({ sentences }) => sentences.join(" ")), show: (_, one) => one.sentences.map((text) => h("div", {}, text)) },
  ];
  return [
    lead(waste.verdict),
    Tables.make(columns, waste.rows, { name: "Waste", pageSize: 10 }),
    advised.length > 0 && [h("h3", {}, "What to ask for"), Tables.make(adviceColumns, advised, { name: "Advice", pageSize: 5 })],
    notKnown(waste.unknowns),
  ];
}

function jobsTable(jobs, name, timeTitle, withOwner = false) {
  const columns = [
    jobColumn((row) => row.global_id),
    ...(withOwner ? [userColumn("User", (row) => row.owner)] : []),
    textColumn("Batch", (row) => row.batch),
    stateColumn("State", (row) => row.state),
    timeColumn(timeTitle, (row) => row.time),
    numberColumn("Cores", (row) => row.cores),
    linkColumn("Host", (row) => row.host, "host"),
    textColumn("Detail", (row) => row.detail ?? ""),
  ];
  return Tables.make(columns, jobs, { name, pageSize: 10 });
}

const withExample = (text, { example }) => [text, " (", Page.link("job", example, shortJobId(example)), ")"];

/** The queued jobs of a user or a group, and why those wait that do. */
function queueContent(whose) {
  return Frame.later(Frame.address("/api/queue", whose), ({ verdict, reasons, jobs, by_status, polled, unknowns }) => {
    const count = Object.values(by_status).reduce((sum, one) => sum + one, 0);
    const statuses = Object.entries(by_status).map(([status, one]) => `${Format.number(one)} ${status}`);
    const columns = [
      numberColumn("Jobs", (row) => row.jobs),
      { ...wholeColumn("Why", (row) => `${titled(row.cause)}: ${row.text}`), show: withExample },
    ];
    const cut = count > jobs.length ? ` The first ${Format.number(jobs.length)} are listed.` : "";
    return [
      lead(verdict),
      reasons.length > 0 && Tables.make(columns, reasons, { name: "Reasons", pageSize: 10 }),
      count > 0 && [
        h("h3", {}, "All jobs in the queues"),
        Page.note(`${statuses.join(", ")}, at ${Format.time(polled)}.${cut}`),
        jobsTable(jobs, "Queued jobs", "Since", "group" in whose),
      ],
      notKnown(unknowns),
    ];
  });
}

function whyContent(job) {
  return Frame.later(Frame.address("/api/queue", { job }), ({ verdict, why, unknowns }) => {
    const counts = why?.considered != null && [
      ["Slots, without the dynamic ones", why.considered],
      ["Rejected by the job's requirements", why.rejected_by_job],
      ["That refuse it by their own policy", why.reject_job],
      ["That match", why.match],
      ["That would match if drained", why.match_if_drained],
    ];
    const isBlocker = (row) => why.blockers.some((blocker) => blocker.clause === row.clause);
    const clauses = [
      { ...wholeColumn("Clause", (row) => row.clause), show: (text, row) => h("code", { class: isBlocker(row) && "trouble" }, text) },
      numberColumn("Slots that satisfy it", (row) => row.considered),
    ];
    const policy = [wholeColumn("Clause", (row) => `${row.attribute}: ${row.clause}`), numberColumn("Slots", (row) => row.slots)];
    const others = why?.findings.slice(1).map((finding) => `${titled(finding.reason)}. ${finding.advice}`) ?? [];
    return [
      lead(verdict),
      others.length > 0 && [h("h3", {}, "Also in its way"), bulleted(others)],
      counts &&
        h(
          "div",
          { class: "pair" },
          h("div", {}, Page.facts(counts.map(([name, count]) => [name, Format.number(count)]))),
          Tables.make(clauses, why.clauses, { name: "Clauses", pageSize: 10 }),
        ),
      why?.policy.length > 0 && [h("h3", {}, "The slots' policy"), Tables.make(policy, why.policy, { name: "Policy" })],
      why?.facts.length > 0 && [h("h3", {}, "In the pool"), bulleted(why.facts)],
      notKnown(unknowns),
    ];
  });
}

/** A job's waits and attempts, oldest first. */
function stretchesOf({ waits, attempts, running, as_of }) {
  function ending({ exit_code, exit_signal, cause, reason }) {
    const exit = exit_signal != null ? `signal ${exit_signal}` : exit_code != null && `exit code ${exit_code}`;
    return [exit, cause, reason].filter(Boolean).join(": ");
  }
  const ran = [...attempts, running].filter(Boolean).map((attempt) => ({
    ...attempt,
    what: attempt.outcome,
    seconds: attempt.outcome === "running" ? as_of - attempt.start : attempt.end && attempt.end - attempt.start,
    detail: ending(attempt),
  }));
  const waited = waits.filter((wait) => wait.seconds > 0).map((wait) => ({ ...wait, what: wait.state }));
  return [...waited, ...ran].sort((a, b) => a.start - b.start);
}

function timelineContent(story) {
  const stretches = stretchesOf(story);
  const colours = { idle: "yellow", held: "orange", "held, then idle": "orange", running: "blue", completed: "green" };
  const colour = (what) => colours[what] ?? "red";
  const piece = ({ what, seconds }) =>
    h("span", { title: `${what}: ${Format.duration(seconds)}`, style: `flex: ${seconds ?? 0} 1 0; background: var(--${colour(what)})` });
  const columns = [
    timeColumn("From", (row) => row.start),
    textColumn("What", (row) => row.what, (what) => Page.key(colour(what), what)),
    durationColumn("For", (row) => row.seconds),
    { ...linkColumn("Host", (row) => row.host, "host"), show: (host) => host ?? "" },
    { ...numberColumn("Cores", (row) => row.cores), show: (cores) => cores ?? "" },
    wholeColumn("Detail", (row) => row.detail ?? ""),
  ];
  return [
    stretches.length > 0 && h("div", { class: "strip", "aria-hidden": "true" }, stretches.map(piece)),
    Tables.make(columns, stretches, { name: "Attempts", empty: "No wait and no attempt is known." }),
  ];
}

function holdsTable(holds) {
  const columns = [timeColumn("Time", (row) => row.time), numberColumn("Code", (row) => row.code), wholeColumn("Reason", (row) => row.reason)];
  return Tables.make(columns, holds, { name: "Holds" });
}

function transfersTable(transfers) {
  const columns = [
    textColumn("URL", (row) => row.url ?? row.endpoint),
    textColumn("Direction", (row) => row.direction),
    timeColumn("Time", (row) => row.time),
    numberColumn("Bytes", (row) => row.bytes),
    durationColumn("Took", (row) => row.seconds),
    { ...wholeColumn("Error", (row) => (row.failed ? (row.error ?? "failed") : "")), trouble: (row) => row.failed },
  ];
  return Tables.make(columns, transfers, { name: "Transfers", pageSize: 10 });
}

function resourcesTable({ resources, core_hours, lost_core_hours, attempts, running }) {
  const hasRun = running || attempts.length > 0;
  const columns = [
    textColumn("Resource", ({ name, unit }) => (name === unit ? name : `${name}, ${unit}`)),
    amountColumn("Asked for", (row) => row.requested),
    ...(hasRun ? [amountColumn("Given", (row) => row.allocated), amountColumn("Used", (row) => row.used)] : []),
  ];
  return [
    Tables.make(columns, resources, { name: "Resources", empty: "Unknown." }),
    core_hours > 0 && Page.note(amount(core_hours), " core-hours in the attempts that have ended, ", amount(lost_core_hours), " of them lost."),
  ];
}
