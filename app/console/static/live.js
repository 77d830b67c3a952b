// Keeps part of a page current.

import { h, show } from "./dom.js";
import { clock } from "./format.js";
import { notice } from "./widgets.js";

export function liveSwitch() {
  const button = h("button.live", { type: "button", "aria-pressed": "true", title: "Update by itself" }, "Live");
  button.addEventListener("click", () => (button.ariaPressed = String(button.ariaPressed === "false")));
  return button;
}

// Rows that come and go hold still under the pointer, and nothing is replaced in the middle of a click or a selection.
const HOLDS = ".live[aria-pressed=false], dialog, .shifting tbody:hover, main :active";
const undisturbed = () => !document.hidden && !document.querySelector(HOLDS) && getSelection().isCollapsed;

/**
 * Calls `load` now, and again `seconds` after each answer until `signal` aborts or `draw` returns false.
 * Returns an element that says when loading fails, and whose `refresh` loads at once.
 */
export function keepCurrent({ load, draw, seconds, signal }) {
  const trouble = h("div.trouble", { role: "alert" });
  let timer, loadedAt, latest = 0;
  const later = () => (timer = setTimeout(() => (undisturbed() ? refresh(undisturbed) : later()), seconds * 1000));

  async function refresh(mayDraw = () => true) {
    const turn = ++latest;
    const outdated = () => turn !== latest || signal.aborted;
    clearTimeout(timer);
    try {
      const answer = await load();
      if (outdated()) return;
      if (!mayDraw()) return void later();
      show(trouble);
      loadedAt = Date.now();
      if (draw(answer) !== false && seconds) later();
    } catch (error) {
      if (outdated()) return;
      const warning = notice("bad", error.message, loadedAt && `What is shown is from ${clock(loadedAt)}.`);
      if (trouble.textContent !== warning.textContent) show(trouble, warning);
      if (seconds && (error.status === 0 || error.status >= 500)) later();
    }
  }

  signal.addEventListener("abort", () => clearTimeout(timer));
  refresh();
  return Object.assign(trouble, { refresh: () => refresh() });
}
