import { get } from "../api.js";
import { address, h, show } from "../dom.js";
import { duration, secondsBetween, shortId, words } from "../format.js";
import { keepCurrent, liveSwitch } from "../live.js";
import { aside, badge, card, choice, empty, field, heading, table, when } from "../widgets.js";

const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];
const FIELDS = new Map([["external_id", "Id or external id"], ["ordering_key", "Ordering key"], ["thread_id", "Thread"]]);
const TASK_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

export function tasksPage({ viewer, query, signal }) {
  const list = h("div.shifting");
  const { status, model, tenant, find, by, from, to, cursor } = query;
  const wanted = { status, model, tenant, cursor, [FIELDS.has(by) ? by : "external_id"]: find, created_after: moment(from), created_before: moment(to) };
  const current = keepCurrent({
    signal,
    seconds: cursor ? 0 : 5,
    async load() {
      const page = await get("tasks", wanted, signal);
      // An external id may look like a task's id, so it has the first say.
      if (!page.data.length && TASK_ID.test(wanted.external_id) && !signal.aborted) location.replace(address(`tasks/${find}`));
      return page;
    },
    draw: (page) => show(list, card(null, page.data.length ? taskTable(page.data, viewer) : nothing(query), pager("tasks", query, page))),
  });
  return [heading("Tasks", null, !cursor && liveSwitch()), searchForm(viewer, query), current, list];
}

/** What a datetime-local field holds is in the browser's time zone. What is no time goes on, for the API to refuse. */
const moment = (local) => local && (new Date(local).toJSON() ?? local);

function searchForm(viewer, query) {
  function search(event) {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(form));
    location.hash = address("tasks", { ...given, find: given.find.trim(), by: given.by === "external_id" ? null : given.by });
  }
  const select = (name, options) => choice({ name, "data-stop": name, onchange: search }, options, query[name]);
  const input = (name, type) => h("input", { name, type, "data-stop": name, value: query[name] });
  const form = h("form.filters", { role: "search", onsubmit: search },
    field("Find by", select("by", [...FIELDS])),
    h("div.grow", field("Value", input("find", "search"))),
    field("Status", select("status", [["", "Any"], ...STATUSES.map((each) => [each, words(each)])])),
    field("Model", select("model", [["", "Any"], ...viewer.models])),
    viewer.admin && field("Tenant", select("tenant", [["", "Any"], ...viewer.tenants])),
    field("Created from", input("from", "datetime-local")),
    field("Until", input("to", "datetime-local")),
    h("button", "Search"));
  return form;
}

const nothing = (query) => Object.keys(query).length
  ? empty("search", "No task matches", h("a", { href: address("tasks") }, "Clear the search"))
  : empty("tasks", "No tasks yet", "Submit one to ", h("code", "POST /tasks"), ", or ", h("a", { href: address("try") }, "try a prompt"), ".");

export const taskCell = ({ id, excerpt, external_id: externalId }) => [
  h("a.name.clipped", { href: address(`tasks/${id}`), dir: "auto" }, excerpt || "(no preview)"),
  h("div.aside.clipped", h("code", shortId(id)), externalId && ` · ${externalId}`),
];

function taskTable(tasks, viewer) {
  const why = ({ error, waiting }) => (error ? words(error.type) : waiting && `Waiting: ${words(waiting.reason).toLowerCase()}`);
  return table("Tasks", [
    { title: "Task", kind: "wide", cell: taskCell },
    { title: "Status", cell: (task) => [badge(task.status), why(task) && aside(why(task))] },
    { title: "Model", kind: "minor", cell: ({ model }) => model ?? "–" },
    viewer.admin && { title: "Tenant", kind: "minor", cell: ({ tenant }) => tenant },
    { title: "Calls", kind: "number minor", cell: ({ attempts }) => attempts },
    { title: "Took", kind: "number minor", cell: (task) => duration(task.finished_at && secondsBetween(task.created_at, task.finished_at)) },
    { title: "Created", kind: "number minor", cell: (task) => when(task.created_at) },
  ], tasks);
}

export function pager(path, query, { next }) {
  return Boolean(next || query.cursor) && h("nav.pager", { "aria-label": "Pages of the list" },
    query.cursor && h("a.button", { href: address(path, { ...query, cursor: null }) }, "Newest"),
    next && h("a.button", { href: address(path, { ...query, cursor: next }), "data-stop": "older", onclick: () => scrollTo(0, 0) }, "Older"));
}
