// Signs in, draws the frame, and opens the page that the address names.

import { get, mayBeSignedIn, sessionEvents, signOut } from "./api.js";
import { address, h, show } from "./dom.js";
import { icon } from "./icons.js";
import { batchesPage } from "./pages/batches.js";
import { deadLettersPage } from "./pages/dead-letters.js";
import { diagnosisPage } from "./pages/diagnosis.js";
import { overviewPage } from "./pages/overview.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { signInPage } from "./pages/sign-in.js";
import { taskPage } from "./pages/task.js";
import { tasksPage } from "./pages/tasks.js";
import { tryPage } from "./pages/try.js";
import { action, empty, heading } from "./widgets.js";

// A page is a function of { viewer, query, id, signal } that returns its elements. `signal` aborts when it is left.
const SECTIONS = [
  { path: "overview", title: "Overview", page: overviewPage },
  { path: "tasks", title: "Tasks", page: tasksPage, pageOfOne: taskPage },
  { path: "dead-letters", title: "Dead letters", page: deadLettersPage },
  { path: "batches", title: "Batches", page: batchesPage },
  { path: "pipelines", title: "Pipelines", page: pipelinesPage, admin: true },
  { path: "diagnosis", title: "Diagnosis", page: diagnosisPage, admin: true },
  { path: "try", title: "Try a prompt", page: tryPage },
];

const app = document.getElementById("app");
let visit = new AbortController();

function leave() {
  visit.abort();
  visit = new AbortController();
  document.querySelector("dialog")?.close();
}

function askForKey(why) {
  leave();
  window.onhashchange = null;
  document.title = "Sign in · llmspool";
  show(app, signInPage(why, start));
  app.querySelector("input").focus();
}

async function start() {
  if (!mayBeSignedIn()) return askForKey();
  try {
    frame(await get("session"));
  } catch (error) {
    if (error.status === 401) return;
    show(app, h("main.alone", empty("warning", error.message, action("Try again", start))));
  }
}

function frame(viewer) {
  const sections = SECTIONS.filter(({ admin }) => viewer.admin || !admin);
  const links = sections.map(({ path, title }) => h("a", { href: address(path) }, icon(path), title));
  const main = h("main");
  const leaveButton = action([icon("leave"), h("span.unseen", "Sign out")], () => signOut().then(askForKey), { tone: "quiet" });
  leaveButton.title = "Sign out";
  show(app,
    h("button.skip", { onclick: () => main.querySelector("h1").focus() }, "Skip to the page"),
    h("header.side",
      h("a.brand", { href: address("overview") }, h("img", { src: "static/icon.svg", alt: "" }), "llmspool"),
      h("nav", { "aria-label": "Pages" }, links),
      h("div.viewer", h("div", h("small", viewer.admin ? "Signed in as" : "Tenant"), viewer.tenant ?? "Admin"), leaveButton)),
    main);

  let last;
  function open() {
    leave();
    const [, path, id, search] = /^#?\/?([^/?]*)\/?([^?]*)(.*)$/.exec(location.hash);
    const section = sections.find((each) => each.path === (path || "overview"));
    const page = id ? section?.pageOfOne : section?.page;
    links.forEach((link, index) => (link.ariaCurrent = sections[index] === section ? "page" : null));
    document.title = `${section?.title ?? "No such page"} · llmspool`;
    const query = Object.fromEntries(new URLSearchParams(search));
    show(main, page?.({ viewer, query, id, signal: visit.signal }) ?? heading("No such page", "The address is wrong, or needs an admin key."));
    if (last !== undefined && last !== `${path}/${id}`) {
      main.querySelector("h1").focus();
      scrollTo(0, 0);
    }
    last = `${path}/${id}`;
  }
  window.onhashchange = open;
  open();
}

sessionEvents.addEventListener("ended", () => askForKey("The session has ended, or its key was revoked."));
start();
