// Prompts and answers, which may run to megabytes. Laying out text is what freezes a page, so only its start is shown.

import { getBlob, parse } from "./api.js";
import { h, show } from "./dom.js";
import { count, size, words } from "./format.js";
import { action, aside, badge } from "./widgets.js";

const FIRST_CHARACTERS = 3000, MORE_CHARACTERS = 30000, AT_ONCE = 20;
const PICTURE = /^data:image\/(png|jpeg|gif|webp);base64,/;

export function text(whole, kind = "prose") {
  const element = h("div.text"), rest = h("div.rest");
  let shown = 0;
  function extend(length) {
    const splitsPair = whole.codePointAt(shown + length - 1) > 0xffff;
    rest.before(h(`pre.${kind}`, { dir: "auto" }, whole.slice(shown, (shown += length + splitsPair))));
    if (shown >= whole.length) return rest.remove();
    show(rest, action("Show more", () => extend(MORE_CHARACTERS)), `${count(whole.length - shown)} more characters`);
  }
  element.append(rest);
  extend(FIRST_CHARACTERS);
  return element;
}

export const json = (value) => text(JSON.stringify(value, null, 2), "code");

function some(items, draw) {
  const element = h("div.stack", items.slice(0, AT_ONCE).map(draw));
  if (items.length > AT_ONCE) {
    const more = h("div.rest", action("Show more", () => more.replaceWith(some(items.slice(AT_ONCE), draw))),
      `${count(items.length - AT_ONCE)} more`);
    element.append(more);
  }
  return element;
}

/** An image is decoded only when asked for, and never fetched from elsewhere. */
function part(each) {
  if (typeof each.text === "string") return text(each.text);
  const url = each.image_url?.url;
  if (typeof url !== "string" || !PICTURE.test(url)) return json(each);
  const image = h("div.rest", action("Show image", () => show(image, h("img", { src: url, alt: "The image in the request", decoding: "async" }))),
    size(url.length * 0.75));
  return image;
}

const message = ({ role, content, ...others }) =>
  h("div.message", h("h3", words(role)),
    Array.isArray(content) ? some(content, part) : content && text(content),
    Object.keys(others).length > 0 && json(others));

export async function requestOf(task, signal) {
  const stored = await (await getBlob(`api/tasks/${task.id}/request`, signal)).text();
  if (task.model === null) return text(stored, "code"); // An unreadable message: any bytes at all.
  const { messages = [], ...parameters } = parse(stored);
  return h("div.stack", some(messages, message),
    Object.keys(parameters).length > 0 && h("div.message", h("h3", "Parameters"), json(parameters)));
}

export function answerOf({ text: said, json: parsed, tool_calls: calls, refusal, truncated }) {
  return h("div.stack",
    parsed !== null && parsed !== undefined ? json(parsed) : said ? text(said) : !calls && !refusal && aside("The answer has no text. The response holds all that the provider sent."),
    refusal && h("div.message", h("h3", "Refusal"), text(String(refusal))),
    calls && h("div.message", h("h3", "Tool calls"), json(calls)),
    truncated && h("div", badge("cut_short", "warning")));
}

export const download = (label, task, what) =>
  action(label, async () => {
    const href = URL.createObjectURL(await getBlob(`api/tasks/${task.id}/${what}`));
    h("a", { href, download: `${task.id}.${what}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }, { tone: "quiet" });
