// What happened to a task, in order: its calls, its end, and its webhooks with their tries.

import { h } from "./dom.js";
import { dayAndTime, duration, exactly, money, relative, secondsBetween, words } from "./format.js";
import { aside, toneOf } from "./widgets.js";

const LAST = 100;

export function timeline(task, attempts, deliveries, currency, redeliver) {
  const events = [
    { at: task.created_at, tone: "plain", title: "Accepted" },
    ...attempts.map((attempt) => call(attempt, task.run > 1, currency)),
    task.finished_at && { at: task.finished_at, tone: toneOf(task.status), title: `Task ${task.status}` },
    task.dismissed_at && { at: task.dismissed_at, tone: "plain", title: "Dismissed" },
    ...deliveries.map((delivery) => webhook(delivery, redeliver)),
  ].filter(Boolean).sort((one, other) => new Date(one.at) - new Date(other.at));
  return h("ol.timeline",
    events.length > LAST && h("li.plain", aside(`${events.length - LAST} earlier events are left out.`)),
    events.slice(-LAST).map(({ at, tone, title, more }) =>
      h(`li.${tone}`, h("header", h("strong", title), h("time", { title: exactly(at), datetime: at }, dayAndTime(at))), more)));
}

const line = (...parts) => parts.filter(Boolean).join(" · ");
const took = ({ started_at: start, finished_at: end }) => end && duration(secondsBetween(start, end));
const errorOf = ({ error }) => error && h("div.said", (error.message ?? words(error.type)).slice(0, 500));

function call(attempt, severalRuns, currency) {
  const { run, number, outcome, model, worker, message, cost, http_status: status, possibly_billed: billed } = attempt;
  return {
    at: attempt.started_at,
    tone: toneOf(outcome),
    title: `${severalRuns ? `Run ${run}, call` : "Call"} ${number} ${words(outcome).toLowerCase()}`,
    more: [
      aside(line(model, took(attempt), status && `HTTP ${status}`, cost !== null && money(cost, currency), billed && "possibly billed")),
      aside(line(worker, message && `${message.topic} [${message.partition}] @${message.offset}`)),
      errorOf(attempt),
    ],
  };
}

function webhook(delivery, redeliver) {
  const { status, attempts, next_attempt_at: next } = delivery;
  return {
    at: delivery.created_at,
    tone: toneOf(status),
    title: `Webhook ${status === "succeeded" ? "delivered" : status}`,
    more: [
      aside(delivery.url),
      attempts.slice(-LAST).map((each) => [
        aside(line(`Try ${each.number} ${words(each.outcome).toLowerCase()}`, dayAndTime(each.started_at), took(each))),
        errorOf(each),
      ]),
      next && aside(`Next try ${relative(next)}`),
      delivery.finished_at && redeliver(delivery),
    ],
  };
}
