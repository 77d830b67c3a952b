// The pieces that pages are made of.

import { h, show } from "./dom.js";
import { exactly, relative, words } from "./format.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["succeeded", "completed", "ready"],
  busy: ["running", "in_progress", "validating", "finalizing"],
  bad: ["failed", "lost", "expired", "provider_outage", "provider_auth", "provider_quota"],
  warning: ["paused", "rate_limit", "spending_cap", "cancelling", "handed_back"],
};
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const badge = (state, tone = toneOf(state)) => h(`span.badge.${tone}`, words(state));

export const when = (moment) => h("time", { title: exactly(moment), datetime: new Date(moment).toJSON() }, relative(moment));
export const aside = (...children) => h("div.aside", children);

export const heading = (title, about, ...controls) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), about && h("p", about)), h("div.controls", controls));

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);
export const empty = (name, title, ...text) => h("div.empty", icon(name), h("h2", title), h("p", text));

export const notice = (tone, title, ...text) =>
  h(`div.notice.${tone}`, icon(tone === "good" ? "good" : "warning"), h("div", h("strong", title), " ", text));

export const facts = (pairs) =>
  h("dl.facts", pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h("dt", name), h("dd", value)]));

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/** `options` are values, or pairs of a value and its label. */
export function choice(attributes, options, chosen) {
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  return h("select", attributes, pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/** Links, of which one is the present choice. */
export const segments = (label, options) =>
  h("nav.segments", { "aria-label": label },
    options.map(({ text, href, chosen }) => h("a", { href, "aria-current": chosen && "true" }, text)));

/** Each column is `{ title, cell(row), kind }`; a kind is "number", "wide", "actions" or "minor" (hidden on a phone). */
export function table(label, columns, rows) {
  const shown = columns.filter(Boolean);
  const title = ({ title, kind }) => (kind === "actions" ? h("span.unseen", title) : title);
  return h("div.scroll", h("table", { "aria-label": label },
    h("thead", h("tr", shown.map((column) => h("th", { scope: "col", class: column.kind }, title(column))))),
    h("tbody", rows.map((row) => h("tr", shown.map(({ cell, kind }) => h("td", { class: kind }, cell(row))))))));
}

/** `parts` are pairs of a tone and a share between 0 and 1. */
export function bar(label, parts) {
  const pieces = parts.filter(([, share]) => share > 0).map(([tone, share]) => {
    const piece = h(`span.${tone}`);
    piece.style.width = `${Math.min(share, 1) * 100}%`;
    return piece;
  });
  return h("div.bar", { role: "img", "aria-label": label }, pieces);
}

export function toast(text, tone = "good") {
  const element = document.getElementById("toasts").appendChild(notice(tone, text));
  setTimeout(() => element.remove(), tone === "good" ? 5000 : 12000);
}

/** A button that does one thing at a time, and says so if that fails. `about` tells it from its like in other rows. */
export function action(label, work, { tone = "plain", about = "" } = {}) {
  const attributes = { type: "button", "data-stop": about || null, "aria-label": about ? `${label} ${about}` : null };
  const button = h(`button.${tone}`, attributes, label);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true"; // Unlike `disabled`, it keeps the focus.
    try {
      await work();
    } catch (error) {
      toast(error.message, "bad");
    } finally {
      button.ariaDisabled = null;
    }
  });
  return button;
}

/** Asks in a modal dialog. The button that agrees is off until `offer` gives it a label. */
export function ask(title, content, tone = "primary") {
  const agree = h(`button.${tone}`, { disabled: true, onclick: () => dialog.close("yes") }, "Continue");
  const dialog = h("dialog", { "aria-labelledby": "question" }, h("h2", { id: "question" }, title), content,
    h("div.controls", h("button", { autofocus: true, onclick: () => dialog.close() }, "Go back"), agree));
  document.body.appendChild(dialog).showModal();
  return {
    offer(label) {
      agree.disabled = !label;
      show(agree, label || "Continue");
    },
    agreed: new Promise((resolve) =>
      dialog.addEventListener("close", () => {
        dialog.remove();
        resolve(dialog.returnValue === "yes");
      })),
  };
}

export function confirmed(title, text, label, tone) {
  const question = ask(title, h("p", text), tone);
  question.offer(label);
  return question.agreed;
}
