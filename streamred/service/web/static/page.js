// Keeps the page up to date. It asks the server for the page again, and changes only what differs,
// so that focus, scrolling and a half-filled form stay as they are.

const TOKEN = "streamred-token"; // kept for this tab and this port only, which a cookie is not
const RETRY_SECONDS = 3;
const PATIENCE_SECONDS = 15;
const LOCAL_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const READERS_OWN = ["open", "checked"];

const byId = (id) => document.getElementById(id);
const paragraph = (textContent) => Object.assign(document.createElement("p"), { textContent });
let timer;
let requests = 0;
let questions = 0;
let isPaused = false;

async function load(query) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`?${query}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(1000 * PATIENCE_SECONDS),
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("page")) throw new Error(`status ${response.status}`);
  localise(page);
  return page;
}

function localise(page) {
  for (const time of page.querySelectorAll("time")) {
    time.textContent = LOCAL_TIME.format(new Date(time.dateTime));
  }
}

// Makes `shown` like `fresh`. The elements in `named` are used again wherever their ids have moved.
function patch(shown, fresh, named) {
  if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
  if (shown.nodeType !== Node.ELEMENT_NODE) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || shown.getAttribute(name) === value) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const unnamed = [...shown.childNodes].filter((node) => !node.id);
  const children = [...fresh.childNodes].map((child) => {
    const at = unnamed.findIndex((node) => node.nodeName === child.nodeName);
    const old = child.id ? named.get(child.id) : at >= 0 && unnamed.splice(at, 1)[0];
    const node = old || document.importNode(child);
    if (!node.hasAttribute?.("data-keep")) patch(node, child, named);
    return node;
  });
  const wanted = new Set(children);
  for (const node of [...shown.childNodes]) if (!wanted.has(node)) node.remove();
  let next = shown.firstChild;
  for (const node of children) {
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}

function show(page) {
  const focused = document.activeElement;
  const named = new Map([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
  patch(byId("page"), page.getElementById("page"), named);
  document.title = page.title;
  if (focused !== document.activeElement && focused.isConnected) {
    focused.closest("details")?.setAttribute("open", "");
    focused.focus({ preventScroll: true });
  }
}

// A question is asked once, so only the rest of the address is asked for again.
function place() {
  const query = new URLSearchParams(location.search);
  query.delete("ask");
  query.delete("failed");
  return query;
}

async function refresh() {
  const request = ++requests;
  const page = await load(place()).catch(() => null);
  if (request !== requests) return;
  if (page) show(page);
  byId("offline").hidden = Boolean(page);
  schedule(page ? byId("foot").dataset.refresh : RETRY_SECONDS);
}

function schedule(seconds) {
  clearTimeout(timer);
  timer = setTimeout(() => isPaused || document.hidden || refresh(), 1000 * seconds);
}

async function ask(form) {
  const question = ++questions;
  const answer = byId("answer");
  answer.replaceChildren(paragraph("Working it out…"));
  const page = await load(new URLSearchParams(new FormData(form))).catch(() => null);
  if (question !== questions) return;
  const parts = page?.getElementById("answer")?.childNodes ?? [paragraph("No answer came. Ask again.")];
  answer.replaceChildren(...parts);
}

// A header holds bytes, so the token goes as UTF-8.
function remember(token) {
  sessionStorage.setItem(TOKEN, String.fromCharCode(...new TextEncoder().encode(token.trim())));
  refresh();
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.id === "question") return ask(event.target);
  remember(byId("token").value);
  event.target.reset();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-stay]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    history.replaceState(null, "", link.search);
    refresh();
  } else if (event.target.id === "forget") {
    remember("");
  } else if (event.target.id === "pause") {
    isPaused = !isPaused;
    requests++; // an update that is on its way would change a paused page
    event.target.textContent = isPaused ? "Paused" : "Live";
    event.target.title = isPaused ? "Go on updating" : "Stop updating";
    event.target.classList.toggle("paused", isPaused);
    schedule(0);
  }
});

document.addEventListener("visibilitychange", () => schedule(0));
localise(document);
byId("pause").hidden = false;
schedule(sessionStorage.getItem(TOKEN) ? 0 : byId("foot").dataset.refresh);
