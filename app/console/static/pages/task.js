import { get, post } from "../api.js";
import { answerOf, download, json, requestOf, text } from "../content.js";
import { address, h, show } from "../dom.js";
import { count, duration, exactly, money, secondsBetween, words } from "../format.js";
import { keepCurrent } from "../live.js";
import { timeline } from "../timeline.js";
import { action, badge, card, confirmed, facts, heading, notice, toast } from "../widgets.js";

const WAITS = new Map(Object.entries({
  not_before: "It is not due yet.",
  retry: "Its last call failed, and it will be tried again.",
  ordering: "An earlier task with the same key has the turn.",
  capacity: "It is in line for a worker.",
  rate_limit: "The model is at its rate limit.",
  provider_outage: "The provider is not answering. No attempts are spent meanwhile.",
  provider_auth: "The provider refuses the key. No attempts are spent meanwhile.",
  provider_quota: "The provider's account is out of credit. No attempts are spent meanwhile.",
  spending_cap: "A spending cap has been reached.",
  paused: "Its model is paused.",
}));

export const waitingNotice = ({ reason, until }) =>
  notice("warning", `Waiting: ${words(reason).toLowerCase()}.`, WAITS.get(reason), until && ` Not before ${exactly(until)}.`);
export const errorCard = ({ type, message }) => h("section.card.failure", h("h2", words(type)), text(message ?? "", "code"));
export const tokens = (usage) => usage && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`;

export function taskPage({ viewer, id, signal }) {
  const path = `api/tasks/${encodeURIComponent(id)}`;
  const [state, buttons, outcome, request, details, history] = ["span", "div.controls", "div.stack", "div.stack", "div", "div"].map((each) => h(each));
  let task, drawnEnd;

  const current = keepCurrent({
    signal,
    seconds: 2,
    async load() {
      // In this order, so that the history is no older than the state. An answer may be large, so it is read once.
      task = task?.status === "succeeded" ? task : await get(path, {}, signal);
      return Promise.all(["attempts", "webhooks"].map(async (part) => (await get(`${path}/${part}`, {}, signal)).data));
    },
    draw([attempts, deliveries]) {
      show(state, badge(task.status));
      show(buttons, actionsOn(task, current.refresh));
      show(history, card("Timeline", timeline(task, attempts, deliveries, viewer.currency, redeliver)));
      if (!task.finished_at || drawnEnd !== task.finished_at) { // Or what has been unfolded would fold again.
        show(outcome, task.waiting && waitingNotice(task.waiting), task.error && errorCard(task.error),
          task.result && titled("Answer", download("Download response", task, "response"), answerOf(task.result)));
        show(details, card("Details", detailsOf(task, viewer)));
      }
      drawnEnd = task.finished_at;
      if (!request.hasChildNodes()) {
        show(request, keepCurrent({
          signal,
          load: () => requestOf(task, signal),
          draw: (content) => show(request, titled("Request", download("Download request", task, "request"), content),
            Object.keys(task.metadata).length > 0 && card("Metadata", json(task.metadata))),
        }));
      }
      return !task.finished_at || deliveries.some((each) => !each.finished_at);
    },
  });

  const redeliver = (delivery) => action("Send again", async () => {
    await post(`${path}/webhooks/${delivery.id}/redeliver`);
    toast("The webhook is on its way.");
    await current.refresh();
  }, { about: `webhook ${delivery.id}` });

  return [
    h("a.back", { href: address("tasks") }, "← Tasks"),
    heading(["Task ", state], h("code", id), buttons),
    current,
    h("div.columns", h("div.stack", outcome, request), h("div.stack", history, details)),
  ];
}

const titled = (title, control, content) => h("section.card", h("header", h("h2", title), control), content);

/** The buttons that a task's state allows. */
export function actionsOn(task, refresh, about) {
  const run = async (verb, outcome) => {
    await post(`api/tasks/${task.id}/${verb}`);
    toast(`The task is ${outcome}.`);
    await refresh();
  };
  const cancel = async () =>
    (await confirmed("Cancel this task?", "A call in progress is aborted, and a cancelled task cannot be requeued.", "Cancel the task", "danger"))
    && run("cancel", "cancelled");
  if (!task.finished_at) return action("Cancel", cancel, { about });
  return task.status === "failed" && [
    task.model !== null && action("Requeue", () => run("requeue", "requeued"), { about }),
    !task.dismissed_at && action("Dismiss", () => run("dismiss", "dismissed"), { about: about && `${about} only`, tone: "quiet" }),
  ];
}

function detailsOf(task, { currency }) {
  const { result, origin } = task;
  const search = (by) => task[by] && h("a", { href: address("tasks", { by, find: task[by] }) }, task[by]);
  return facts([
    ["Model", task.model],
    ["Answered by", result?.model],
    ["Tenant", task.tenant],
    ["Lane", task.lane],
    ["Took", task.finished_at && duration(secondsBetween(task.created_at, task.finished_at))],
    ["Tokens", tokens(result?.usage)],
    ["Cost", typeof result?.cost === "number" && money(result.cost, currency)],
    ["Finish reason", result?.finish_reason],
    ["External id", search("external_id")],
    ["Ordering key", search("ordering_key")],
    ["Thread", search("thread_id")],
    ["Read from", origin && `${origin.topic}, partition ${origin.partition}, offset ${origin.offset}`],
  ]);
}
