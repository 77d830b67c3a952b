import { get, post } from "../api.js";
import { answerOf } from "../content.js";
import { address, h, show } from "../dom.js";
import { duration, money, secondsBetween } from "../format.js";
import { keepCurrent } from "../live.js";
import { aside, badge, card, choice, empty, field, heading, notice } from "../widgets.js";
import { errorCard, tokens, waitingNotice } from "./task.js";

export function tryPage({ viewer, signal }) {
  const outcome = h("div.stack", { "aria-live": "polite" },
    card(null, empty("try", "The answer appears here", `The prompt runs as an ordinary task of the tenant ${viewer.submits_as}.`)));
  const run = h("button.primary", "Run");
  let following = new AbortController();
  signal.addEventListener("abort", () => following.abort());

  async function submit(event) {
    event.preventDefault();
    if (run.ariaDisabled) return;
    run.ariaDisabled = "true";
    following.abort();
    following = new AbortController();
    try {
      const task = await post("api/tasks", submissionOf(Object.fromEntries(new FormData(form))));
      if (!signal.aborted) show(outcome, follow(task, viewer, following.signal));
    } catch (error) {
      show(outcome, notice("bad", error.message));
    } finally {
      run.ariaDisabled = null;
    }
  }

  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit();
  const form = h("form.card.stack", { onsubmit: submit, onkeydown },
    field("Prompt", h("textarea", { name: "prompt", rows: 8, required: true, placeholder: "Name three rivers in Asia." })),
    field("System message (optional)", h("textarea", { name: "system", rows: 2 })),
    h("div.row",
      field("Model", choice({ name: "model" }, viewer.models, viewer.default_model)),
      field("Max tokens", h("input", { name: "max_tokens", type: "number", min: 1, placeholder: "Default" })),
      field("Temperature", h("input", { name: "temperature", type: "number", min: 0, max: 2, step: "any", placeholder: "Default" }))),
    h("div.controls", run, aside("or Ctrl+Enter")));
  return [heading("Try a prompt", "Through the queue, a worker and the model, like any other task."), h("div.columns.even", form, outcome)];
}

function submissionOf({ prompt, system, model, max_tokens: cap, temperature }) {
  const number = (given) => (given === "" ? undefined : Number(given));
  const input = system.trim() ? { messages: [{ role: "system", content: system }, { role: "user", content: prompt }] } : { prompt };
  return { ...input, model, max_tokens: number(cap), temperature: number(temperature) };
}

function follow(submitted, { currency }, signal) {
  const element = h("div.stack");
  function draw(task) {
    const { result } = task;
    const figures = result && [result.model, duration(secondsBetween(task.created_at, task.finished_at)),
      `tokens: ${tokens(result.usage)}`, result.cost !== null && money(result.cost, currency)];
    show(element,
      h("section.card", h("header", h("h2", "Answer ", badge(task.status)), h("a", { href: address(`tasks/${task.id}`) }, "Open the task")),
        result && h("div.stack", answerOf(result), aside(figures.filter(Boolean).join(" · ")))),
      task.waiting && waitingNotice(task.waiting),
      task.error && errorCard(task.error));
    return !task.finished_at;
  }
  draw(submitted);
  return [keepCurrent({ signal, draw, seconds: 0.5, load: () => get(`api/tasks/${submitted.id}`, { wait: 2 }, signal) }), element];
}
