import { get } from "../api.js";
import { json, text } from "../content.js";
import { address, h, show } from "../dom.js";
import { clock, duration } from "../format.js";
import { keepCurrent } from "../live.js";
import { action, aside, badge, card, empty, facts, heading, segments } from "../widgets.js";

const WINDOWS = new Map([["60", "1 min"], ["300", "5 min"], ["900", "15 min"], ["3600", "1 h"]]);

export function diagnosisPage({ query, signal }) {
  const window = WINDOWS.has(query.window) ? query.window : "300";
  const diagnose = (reading) => get("api/admin/diagnosis", { window, reading }, signal);
  const report = h("div.stack", card(null, empty("diagnosis", "Gathering the evidence…")));

  function draw({ findings, evidence, reading, no_reading_because: whyNot }) {
    show(report,
      findings.length ? findings.map(finding) : card(null, empty("good", "Nothing is wrong", "No rule found a cause in the evidence.")),
      h("section.card", h("header", h("h2", "A model's reading"), action("Ask the model", async () => draw(await diagnose(true)))),
        reading ? text(reading) : aside(whyNot ?? "A configured model can comment on the same evidence, which holds no prompts. It costs one call.")),
      h("details.card", h("summary", `All the evidence, as of ${clock(Date.now())}`), json(evidence)));
  }

  const current = keepCurrent({ signal, draw, load: () => diagnose(false) });
  const windows = [...WINDOWS].map(([value, text]) => ({ text, href: address("diagnosis", { window: value }), chosen: value === window }));
  return [
    heading("Diagnosis", "Why work is slow, likeliest cause first.", action("Run again", current.refresh), segments("Time examined", windows)),
    current,
    report,
  ];
}

const withCode = (sentence) => sentence.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));

function finding({ cause, summary, evidence, next_step: step, more_workers: workers, seconds_to_drain: drain, model }, rank) {
  return h("section.card.finding",
    h("div.controls", badge(cause, rank ? "warning" : "bad"), rank === 0 && aside("Likeliest")),
    h("h2", summary),
    h("ul", evidence.map((sentence) => h("li", withCode(sentence)))),
    h("div.next", h("h3", "Next step"), withCode(step)),
    facts([
      ["Model", model && h("a", { href: address("tasks", { model, status: "queued" }) }, model)],
      ["More workers", workers],
      ["Time to drain", drain !== null && duration(drain)],
    ]));
}
