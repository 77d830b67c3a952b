import { get, post } from "../api.js";
import { address, h, show } from "../dom.js";
import { count, counted, money, words } from "../format.js";
import { keepCurrent } from "../live.js";
import { action, aside, ask, card, choice, empty, facts, field, heading, notice, table, toast, when } from "../widgets.js";
import { actionsOn } from "./task.js";
import { pager, taskCell } from "./tasks.js";

export const deadLettersPage = (visit) => (visit.query.error_type ? lettersOfCause(visit) : causes(visit));

const filterOf = ({ error_type, model, tenant }) => ({ error_type, model: model ?? undefined, tenant });
const nameOf = ({ error_type, model, tenant }) => [words(error_type), model && `on ${model}`, tenant && `for ${tenant}`].filter(Boolean).join(" ");
const none = () => card(null, empty("good", "No dead letters", "A task that fails for good waits here until it is requeued or dismissed."));

function causes({ viewer, signal }) {
  const list = h("div.shifting");
  const current = keepCurrent({
    signal,
    seconds: 10,
    load: () => get("dead-letters/causes", {}, signal),
    draw: ({ at, data, total }) => show(list, !total ? none() : card(`${counted(total, "dead letter")}, by cause`, table("Causes", [
      { title: "Cause", kind: "wide", cell: (cause) => [
        h("a.name", { href: address("dead-letters", filterOf(cause)) }, words(cause.error_type)),
        h("div.aside.clipped.instead", [cause.model, viewer.admin && cause.tenant].filter(Boolean).join(" · ")),
        h("div.aside.clipped", { title: cause.example }, cause.example),
      ] },
      { title: "Tasks", kind: "number", cell: (cause) => h("strong", count(cause.count)) },
      { title: "Model", kind: "minor", cell: ({ model }) => model ?? "–" },
      viewer.admin && { title: "Tenant", kind: "minor", cell: ({ tenant }) => tenant },
      { title: "Latest", kind: "minor", cell: (cause) => [when(cause.last_failed_at), aside("first ", when(cause.first_failed_at))] },
      { title: "Actions", kind: "actions", cell: (cause) => bulkActions(cause, at, viewer, current.refresh) },
    ], data))),
  });
  return [heading("Dead letters", "Tasks that failed for good. Open a cause to see its tasks."), current, list];
}

function lettersOfCause({ viewer, query, signal }) {
  const list = h("div"), buttons = h("div.controls");
  const current = keepCurrent({
    signal,
    load: () => get("dead-letters", { ...filterOf(query), cursor: query.cursor }, signal),
    draw(page) {
      show(buttons, page.data.length > 0 && bulkActions(query, page.at, viewer, current.refresh));
      show(list, !page.data.length ? none() : card(null, table("Dead letters", [
        { title: "Task", kind: "wide", cell: taskCell },
        { title: "Error", kind: "wide minor", cell: ({ error }) => h("div.clipped", { title: error.message }, error.message) },
        { title: "Calls", kind: "number minor", cell: ({ attempts }) => attempts },
        { title: "Failed", kind: "minor", cell: (task) => when(task.finished_at) },
        { title: "Actions", kind: "actions", cell: (task) => actionsOn(task, current.refresh, `task ${task.id}`) },
      ], page.data), pager("dead-letters", query, page)));
    },
  });
  return [h("a.back", { href: address("dead-letters") }, "← Dead letters"), heading(nameOf(query), null, buttons), current, list];
}

/** They act on what had failed when the page was read, so that nothing unseen is paid for or dismissed. */
function bulkActions(cause, at, viewer, refresh) {
  const selection = { ...filterOf(cause), failed_before: at }, name = nameOf(cause);
  const button = (label, work, options) => action(label, () => work(selection, name, viewer).finally(refresh), options);
  return [
    cause.error_type !== "unreadable_message" && button("Requeue all", requeueAll, { about: `of ${name}` }),
    button("Dismiss all", dismissAll, { about: `dead letters of ${name}`, tone: "quiet" }),
  ];
}

/** Asks with the figures of a dry run, and does no more than that run counted. Returns the tally, if agreed. */
async function afterDryRun({ verb, name, selection, control, describe }) {
  const path = `api/dead-letters/${verb}`, figures = h("div.figures", { role: "status" });
  const question = ask(`${words(verb)} dead letters`, h("div.stack", h("p", name), control?.element, figures));
  let planned, latest = 0;
  async function dryRun() {
    const turn = ++latest, wanted = { ...selection, ...control?.values() };
    question.offer(null);
    show(figures, aside("Counting…"));
    const tally = await post(path, { ...wanted, dry_run: true }).catch((error) => ({ error }));
    if (turn !== latest) return;
    show(figures, tally.error ? notice("bad", tally.error.message) : describe(tally));
    planned = { ...wanted, limit: tally.count };
    question.offer(tally.count > 0 && `${words(verb)} ${counted(tally.count, "task")}`);
  }
  control?.element.addEventListener("change", dryRun);
  dryRun();
  return (await question.agreed) && post(path, planned);
}

async function requeueAll(selection, name, { models, currency }) {
  const model = choice({}, [["", "The same model"], ...models]);
  const done = await afterDryRun({
    verb: "requeue",
    name,
    selection,
    control: models.length > 1 ? { element: field("Run them on", model), values: () => ({ to_model: model.value || undefined }) } : null,
    describe: ({ count: tasks, passed_over: passed, estimated_cost: cost }) => [
      facts([
        ["Tasks", count(tasks)],
        ["Estimated cost", tasks > 0 && (cost === null ? "Unknown: the model has no prices" : money(cost, currency))],
        ["Passed over", passed > 0 && `${count(passed)}: the model is gone or not allowed, or the tenant is at its cap`],
      ]),
      cost !== null && aside("For one call each, with answers as long as their caps."),
    ],
  });
  if (done) toast(`Requeued ${counted(done.count, "task")}.`);
}

async function dismissAll(selection, name) {
  const done = await afterDryRun({
    verb: "dismiss",
    name,
    selection,
    describe: (tally) => [facts([["Tasks", count(tally.count)]]), aside("They stay failed, and can be requeued one by one until retention erases them.")],
  });
  if (done) toast(`Dismissed ${counted(done.count, "task")}.`);
}
