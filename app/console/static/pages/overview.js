import { get, post } from "../api.js";
import { Chart, roundUp, roundUpSeconds } from "../chart.js";
import { address, h, show } from "../dom.js";
import { compact, count, counted, duration, money, percent, relative, secondsBetween } from "../format.js";
import { keepCurrent, liveSwitch } from "../live.js";
import { action, aside, badge, bar, card, heading, notice, segments, table, toast } from "../widgets.js";

const WINDOWS = new Map([["900", "15 min"], ["3600", "1 h"], ["21600", "6 h"], ["86400", "24 h"], ["604800", "7 days"]]);
const PARKED = ["provider_outage", "provider_auth", "provider_quota"];

export function overviewPage({ viewer, query, signal }) {
  const window = WINDOWS.has(query.window) ? query.window : "900";
  const charts = newCharts(viewer), tiles = h("div.tiles"), models = h("div");
  const finding = viewer.admin && verdict(signal);
  const refresh = () => Promise.all([current.refresh(), finding.refresh()]);
  const current = keepCurrent({
    signal,
    seconds: 3,
    load: () => get("overview", { window }, signal),
    draw(overview) {
      show(tiles, tilesOf(overview, viewer, WINDOWS.get(window)));
      plot(charts, overview, viewer);
      show(models, card("Models", modelTable(overview.models, viewer, refresh)));
    },
  });
  const windows = [...WINDOWS].map(([value, text]) => ({ text, href: address("overview", { window: value }), chosen: value === window }));
  return [
    heading("Overview", null, liveSwitch(), segments("Time shown", windows)),
    current,
    finding,
    tiles,
    h("div.charts", Object.values(charts).map((chart) => chart.element)),
    models,
  ];
}

/** Apart from the figures, which must not wait for Kafka. */
function verdict(signal) {
  const element = h("div.trouble", { role: "status" });
  const { refresh } = keepCurrent({
    signal,
    seconds: 20,
    load: () => get("api/admin/diagnosis", { reading: false }, signal),
    draw({ findings: [first, ...others] }) {
      const link = h("a", { href: address("diagnosis") }, others.length ? `See all ${others.length + 1} findings` : "See the evidence");
      const warning = first && notice("warning", first.summary, link);
      if (element.textContent !== (warning?.textContent ?? "")) show(element, warning);
    },
  });
  return Object.assign(element, { refresh });
}

function tile(title, figure, caption, { href, alarming } = {}) {
  return h(`${href ? "a" : "div"}.card.tile${alarming ? ".alarming" : ""}`, { href },
    h("span", title), h("strong", figure), h("small", caption));
}

function tilesOf({ queued, running, oldest_seconds: oldest, dead_letters: dead, totals, system, currency }, viewer, span) {
  return [
    tile("Queued", count(queued), oldest >= 1 ? `the oldest for ${duration(oldest)}` : "none kept waiting", { href: address("tasks", { status: "queued" }) }),
    tile("Running", count(running), system ? `of ${counted(system.slots, "slot")}` : "calls now", { href: address("tasks", { status: "running" }) }),
    tile("Answered", count(totals.succeeded), `in ${span}`, { href: address("tasks", { status: "succeeded" }) }),
    tile("Dead letters", count(dead), dead ? "awaiting a decision" : "nothing to decide", { href: address("dead-letters"), alarming: dead > 0 }),
    system && tile("Workers", count(system.workers), `${counted(system.relays, "relay")}, ${compact(system.outbox)} in outbox`, { href: address("diagnosis"), alarming: !system.workers || !system.relays }),
    tile("Spent", viewer.priced ? money(totals.cost, currency) : "–", viewer.priced ? `in ${span}` : "no prices are set"),
  ];
}

function newCharts({ currency }) {
  const whole = (peak) => roundUp(Math.max(peak, 2));
  return {
    throughput: new Chart({ title: "Throughput", tone: "accent", shape: "bars", format: compact, scale: roundUp, unit: "answers a minute" }),
    backlog: new Chart({ title: "Backlog", tone: "teal", shape: "area", format: compact, scale: whole, unit: "unfinished", gap: "Not recorded" }),
    wait: new Chart({ title: "Wait", tone: "warning", shape: "area", format: duration, scale: roundUpSeconds, unit: "on average", gap: "No call ended" }),
    errors: new Chart({ title: "Errors", tone: "bad", shape: "bars", format: compact, scale: roundUp, unit: "failed calls a minute" }),
    spend: new Chart({ title: "Spend", tone: "good", shape: "bars", format: (amount) => money(amount, currency), scale: roundUp, unit: "an hour" }),
  };
}

function plot(charts, { at: now, series, step_seconds: step, totals, queued, running, currency }, { priced }) {
  const levels = (name) => series.map((point) => ({ at: point.at, value: point[name] }));
  // The last step is still filling. Over its first seconds, a rate would leap about.
  const lengthOf = ({ at }) => Math.min(step, Math.max(secondsBetween(at, now), step / 10, 2));
  const rates = (name, per) => series.map((point) => ({ at: point.at, value: (point[name] * per) / lengthOf(point) }));
  const minutes = secondsBetween(series[0].at, now) / 60, calls = totals.succeeded + totals.failed;
  const lately = series.slice(-1 - Math.ceil(60 / step));
  const pace = (lately.reduce((sum, point) => sum + point.succeeded, 0) * 60) / secondsBetween(lately[0].at, now);
  charts.throughput.update(rates("succeeded", 60), [compact(pace), "a minute, lately"], "No answers in this time");
  charts.backlog.update(levels("backlog"), [count(queued + running), "unfinished now"], "No backlog recorded in this time");
  charts.wait.update(levels("wait_seconds"), [duration(totals.wait_seconds), "on average"], "No calls in this time");
  charts.errors.update(rates("failed", 60), [percent(calls ? totals.failed / calls : null), "of calls"], "No failed calls");
  charts.spend.update(rates("cost", 3600), [money(priced ? (totals.cost * 60) / minutes : null, currency), "an hour, on average"], priced ? "Nothing spent" : "No model has prices");
}

function modelTable(models, { admin, currency }, refresh) {
  return table("Models", [
    { title: "Model", cell: ({ name, provider_name }) => [h("a.name", { href: address("tasks", { model: name }) }, name), aside(provider_name)] },
    { title: "State", kind: "wide", cell: stateOf },
    admin && { title: "Queued", kind: "number minor", cell: ({ queued, oldest_seconds: oldest }) => [count(queued), oldest >= 1 && aside(`oldest ${duration(oldest)}`)] },
    admin && { title: "Running", kind: "number minor", cell: ({ running, limits }) => [count(running), limits.concurrency && aside(`of ${count(limits.concurrency)}`)] },
    admin && { title: "Limits a minute", kind: "minor", cell: limitsOf },
    admin && { title: "Spent", kind: "minor", cell: (model) => spentOf(model, currency) },
    admin && { title: "Actions", kind: "actions", cell: (model) => switchesOf(model, refresh) },
  ], models);
}

function stateOf({ state, until, last_error: error }) {
  const next = until && h("span.aside", ` ${PARKED.includes(state) ? "next probe" : "ends"} ${relative(until)}`);
  return [state === "capacity" ? badge("at_capacity", "busy") : badge(state), next, error && h("div.aside.clipped", { title: error }, error)];
}

function limitsOf({ limits: { requests_per_minute: requests, tokens_per_minute: tokens } }) {
  return [requests && `${compact(requests)} requests`, tokens && `${compact(tokens)} tokens`].filter(Boolean).join(" · ") || aside("None");
}

function spentOf({ spent, spending_cap: cap, spending_period: period }, currency) {
  const share = cap ? spent / cap : 1, since = period === "day" ? "today" : `this ${period}`;
  if (cap === null) return [money(spent, currency), h("span.aside", ` ${since}`)];
  return [money(spent, currency), h("span.aside", ` of ${money(cap, currency)} ${since}`),
    bar(`${percent(share)} of the cap`, [[share < 0.9 ? "accent" : "bad", share]])];
}

function switchesOf({ name, state }, refresh) {
  const button = (label, verb, outcome, about = name) => action(label, async () => {
    await post(`api/admin/models/${name}/${verb}`);
    toast(`${name} ${outcome}.`);
    await refresh();
  }, { about });
  if (state === "paused") return button("Resume", "resume", "is resumed");
  return [PARKED.includes(state) && button("Probe", "resume", "is being probed", `${name} now`), button("Pause", "pause", "is paused; its tasks wait")];
}
