import { get, post } from "../api.js";
import { h, show } from "../dom.js";
import { count } from "../format.js";
import { keepCurrent, liveSwitch } from "../live.js";
import { action, aside, badge, card, empty, heading, table, toast } from "../widgets.js";

const TONES = { running: "good", stopped: "bad" };

export function pipelinesPage({ signal }) {
  const list = h("div");
  const current = keepCurrent({
    signal,
    seconds: 3,
    load: () => get("api/admin/pipelines", {}, signal),
    draw: ({ data }) => show(list, card(null, data.length ? pipelineTable(data, current.refresh)
      : empty("pipelines", "No pipelines", "Add one under ", h("code", "[pipelines]"), " in the config file."))),
  });
  return [heading("Pipelines", "Kafka topics whose records become tasks.", liveSwitch()), current, list];
}

function pipelineTable(pipelines, refresh) {
  const number = (title, name, kind = "number minor") => ({ title, kind, cell: (pipeline) => count(pipeline[name]) });
  return table("Pipelines", [
    { title: "Pipeline", cell: ({ name, tenant }) => [h("span.name", name), aside(`for ${tenant}`)] },
    { title: "State", kind: "wide", cell: stateOf },
    { title: "Topics", kind: "minor", cell: ({ source, outputs }) => [h("code", source), outputs.map((topic) => aside("→ ", h("code", topic)))] },
    number("To read", "lag", "number"),
    number("Tasks", "tasks"),
    number("Skipped", "skipped"),
    number("Unreadable", "unreadable"),
    { title: "Actions", kind: "actions", cell: (pipeline) => switchOf(pipeline, refresh) },
  ], pipelines);
}

function stateOf({ state, waiting }) {
  const why = state === "stopped" ? "No worker reads it." : waiting?.message;
  return [badge(state, TONES[state] ?? "warning"), why && h("div.aside.clipped", { title: why }, why)];
}

function switchOf({ name, state }, refresh) {
  const [label, outcome] = state === "paused" ? ["Resume", "is resumed"] : ["Pause", "is paused; its records wait in Kafka"];
  return action(label, async () => {
    await post(`api/admin/pipelines/${name}/${label.toLowerCase()}`);
    toast(`${name} ${outcome}.`);
    await refresh();
  }, { about: name });
}
