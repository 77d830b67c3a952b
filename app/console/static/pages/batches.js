import { get, post } from "../api.js";
import { h, show } from "../dom.js";
import { compact, count, counted, duration, money, shortId, words } from "../format.js";
import { keepCurrent, liveSwitch } from "../live.js";
import { action, aside, badge, bar, card, confirmed, empty, heading, table, toast, when } from "../widgets.js";
import { pager } from "./tasks.js";

export function batchesPage({ viewer, query, signal }) {
  const list = h("div");
  const current = keepCurrent({
    signal,
    seconds: 3,
    load: () => get("api/v1/batches", { after: query.cursor, limit: 25 }, signal),
    draw: ({ data, has_more: more, last_id: last }) => show(list, card(null,
      data.length ? batchTable(data, viewer, current.refresh)
        : empty("batches", "No batches yet", "Start one with ", h("code", "llmspool run FILE"), ", or with OpenAI's Batch API at ", h("code", "/v1"), "."),
      pager("batches", query, { next: more && last }))),
  });
  return [heading("Batches", "Files of requests, run in the batch lane.", liveSwitch()), current, list];
}

function batchTable(batches, { admin, currency }, refresh) {
  return table("Batches", [
    { title: "Batch", cell: (batch) => [h("code.name", { title: batch.id }, shortId(batch.id)), aside(when(batch.created_at * 1000))] },
    { title: "Status", cell: ({ status, waiting }) => [badge(status), waiting && aside(`Waiting: ${words(waiting).toLowerCase()}`)] },
    { title: "Progress", kind: "wide", cell: progressOf },
    { title: "Model", kind: "minor", cell: ({ model, tenant }) => [model ?? "–", admin && aside(`for ${tenant}`)] },
    { title: "Cost", kind: "number minor", cell: ({ cost, usage }) => [money(cost, currency), aside(`${compact(usage.total_tokens)} tokens`)] },
    { title: "Actions", kind: "actions", cell: (batch) => actionsOn(batch, refresh) },
  ], batches);
}

function progressOf({ request_counts: { total, completed, failed }, seconds_left: left, errors, retried_by: retry }) {
  const [error] = errors?.data ?? [];
  if (error) return h("div.aside.clipped", { title: error.message }, error.line && `Line ${error.line}: `, error.message);
  if (!total) return aside("No lines yet");
  const said = [`${count(completed)} of ${count(total)} done`, failed && `${count(failed)} failed`,
    left && `about ${duration(Math.ceil(left))} left`, retry && `retried as ${shortId(retry)}`].filter(Boolean).join(" · ");
  return [bar(said, [["good", completed / total], ["bad", failed / total]]), h("div.aside.clipped", { title: said }, said)];
}

function actionsOn({ id, status, request_counts: { total, completed }, retried_by: retried }, refresh) {
  const button = (label, verb, outcome, ...question) => action(label, async () => {
    if (!(await confirmed(...question))) return;
    await post(`api/v1/batches/${id}/${verb}`);
    toast(outcome);
    await refresh();
  }, { about: id });
  if (status === "validating" || status === "in_progress") {
    return button("Cancel", "cancel", "The batch is being cancelled.",
      "Cancel this batch?", "Its running calls are aborted. Lines that have ended keep their results.", "Cancel the batch", "danger");
  }
  const lines = counted(total - completed, "line");
  return status !== "cancelling" && total > completed && !retried && button("Retry", "retry", "A new batch has started.",
    "Run the lines without an answer again?", `A new batch will make, and pay for, the calls of ${lines}.`, `Retry ${lines}`);
}
