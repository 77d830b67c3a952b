import { signIn } from "../api.js";
import { h, show } from "../dom.js";
import { field, notice } from "../widgets.js";

export function signInPage(why, then) {
  // With no name, the key could not be sent as a form's field even if the handler failed.
  const key = h("input", { type: "password", required: true, autocomplete: "current-password", placeholder: "lsk_…" });
  const trouble = h("div.trouble", { role: "alert" }, why && notice("warning", why));
  async function submit(event) {
    event.preventDefault();
    try {
      await signIn(key.value.trim());
      await then();
    } catch (error) {
      show(trouble, notice("bad", error.message));
      key.select();
    }
  }
  return h("main.alone", h("form.card.sign-in", { onsubmit: submit },
    h("img", { src: "static/icon.svg", alt: "" }),
    h("h1", "Sign in to llmspool"),
    h("p", "An admin key shows everything. A tenant's key shows that tenant's work."),
    field("Key", key),
    trouble,
    h("button.primary", "Sign in"),
    h("small", h("code", "llmspool up"), " prints both kinds when it starts.")));
}
