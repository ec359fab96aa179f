// The frame: picks the view from the address, polls it, and says plainly when what it shows is not live.
//
// A view is {title, element, load, draw, destroy}. `load` makes one request, whose answer holds `daemon`.

import { alarmsView } from "./alarms-view.js";
import { forgetToken, hasToken, Refusal, useToken } from "./api.js";
import { askToken, explain } from "./dialog.js";
import { h, show } from "./dom.js";
import { fleetView } from "./fleet-view.js";
import { clock, count, sentence } from "./format.js";
import { streamView } from "./stream-view.js";

const VIEWS = { "": fleetView, alarms: alarmsView, stream: streamView };
const POLL_SECONDS = { visible: 2, hidden: 15 };
const ANY_ROLE = ["reader", "operator"];
const [main, nav, link, banner, lock] = ["main", "nav", "#link", "#banner", "#lock"].map((selector) =>
  document.querySelector(selector),
);

let view, timer, daemon, lastAnswer;
let turn = 0;

function address() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  return { path, parameters: new URLSearchParams(query) };
}

/** Change the view's parameters in the address, where a reload or a bookmark finds them. */
function setParameters(changes) {
  const { path, parameters } = address();
  for (const [key, value] of Object.entries(changes))
    value ? parameters.set(key, value) : parameters.delete(key);
  history.replaceState(null, "", `#/${path}?${parameters}`);
  poll();
}

async function route() {
  if (location.hash.startsWith("#token=")) {
    const token = location.hash.slice("#token=".length);
    history.replaceState(null, "", "#/");
    await useToken(token, ANY_ROLE).catch(console.warn);
  }
  const { path, parameters } = address();
  view?.destroy?.();
  view = (Object.hasOwn(VIEWS, path) ? VIEWS[path] : fleetView)(parameters, setParameters);
  main.replaceChildren();
  poll();
}

async function poll() {
  const mine = ++turn;
  clearTimeout(timer);
  const answer = await view.load(address().parameters).catch((error) => error);
  if (mine !== turn) return;
  timer = setTimeout(poll, 1000 * POLL_SECONDS[document.visibilityState]);
  if (answer instanceof Refusal && answer.status < 500) return refused(answer);
  if (answer instanceof Error) return lost("No connection to the daemon.");

  const restarted = daemon && daemon.started !== answer.daemon.started;
  daemon = answer.daemon;
  if (restarted) return route();
  if (!main.contains(view.element)) main.replaceChildren(view.element);
  try {
    view.draw(answer);
  } catch (error) {
    lost("This page could not be drawn.");
    throw error;
  }
  lastAnswer = daemon.last_tick;
  if (!daemon.alive) return lost("The daemon has stopped making progress.");
  const storage = daemon.storage_error && [
    h("strong", sentence(daemon.storage_error)),
    " Monitoring goes on, but a restart would lose what is not stored.",
  ];
  frame(["Live", h("time", ` · ${clock(daemon.time)}`)], storage);
}

function lost(cause) {
  const since = lastAnswer ? ` Nothing below is current: it dates from ${clock(lastAnswer)}.` : "";
  frame("Not live", [h("strong", cause), since, " Trying again…"], true);
}

function refused(refusal) {
  const signIn = h("button.primary", { onclick: () => askToken(ANY_ROLE).then(poll) }, "Sign in");
  const content = refusal.status === 401 ? ["Reading needs a token. ", signIn] : explain(refusal);
  if (refusal.status === 401) daemon = undefined;
  if (main.contains(view.element)) main.replaceChildren();
  show(main, h("p.card.empty", content));
  frame("");
}

function frame(state, warning, isLost = false) {
  const { path } = address();
  const waiting = daemon?.unacknowledged;
  const tab = (to, ...label) => h("a", { href: `#/${to}`, "aria-current": String(path === to) }, label);
  const number = waiting > 0 && h("span.count", { title: "Unacknowledged" }, count(waiting));
  show(nav, tab("", "Fleet"), tab("alarms", "Alarms", number));
  show(link, state);
  show(banner, warning);
  document.body.classList.toggle("lost", isLost);
  lock.hidden = !daemon;
  show(lock, hasToken() ? "Lock" : "Unlock");
  document.title = `${isLost ? "NOT LIVE · " : waiting ? `(${waiting}) ` : ""}${view.title} · firmon`;
}

lock.onclick = async () => {
  hasToken() ? forgetToken() : await askToken(["operator"]);
  poll();
};
addEventListener("hashchange", route);
addEventListener("acted", poll);
document.addEventListener("visibilitychange", () => view && poll());
route();
