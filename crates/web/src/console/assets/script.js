// Progressive enhancement: every page also works without this script.
"use strict";

const REFRESH_INTERVAL_MS = 2000;
const REFRESH_TIMEOUT_MS = 10000;
const SAVE_INTERVAL_MS = 500;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function showLocalTimes(root) {
  for (const time of all("time[datetime]", root)) {
    time.title = time.dateTime;
    // This locale writes the year first, which suits both English and Chinese.
    time.textContent = new Date(time.dateTime).toLocaleString("sv-SE");
  }
}

// Polls the page and replaces its live parts, except those in which the user has typed, selected or unfolded text.
async function runLiveRefresh() {
  const offline = document.getElementById("offline");
  for (;;) {
    await new Promise((resume) => setTimeout(resume, REFRESH_INTERVAL_MS));
    if (document.hidden) continue;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) });
      if (response.redirected) return location.reload();
      const page = await parsed(response);
      showLocalTimes(page);
      offline.hidden = response.ok || page.querySelector("#banner .banner") !== null;
      for (const part of all("[data-live]")) {
        const fresh = page.getElementById(part.id);
        if (fresh && !fresh.isEqualNode(part) && !isInUse(part)) replaceInside(part, fresh);
      }
    } catch {
      offline.hidden = false;
    }
  }
}

function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
  const isUnfolded = part.querySelector("details[open]") !== null;
  return isSelected || isUnfolded || all("input", part).some((input) => input.value !== input.defaultValue);
}

function replaceInside(part, fresh) {
  const focusable = () => all("a, button, input, [tabindex]", part);
  const focused = focusable().indexOf(document.activeElement);
  const scrolled = all(".scrolls", part).map((table) => table.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  focusable()[focused]?.focus({ preventScroll: true });
  all(".scrolls", part).forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
}

function enhanceEditor(editor) {
  const [text, gutter, marker] = ["textarea", ".gutter", ".syntax-error"].map((name) => editor.querySelector(name));
  const { lineHeight, paddingTop } = getComputedStyle(text);
  const topOf = (line) => parseFloat(paddingTop) + (line - 1) * parseFloat(lineHeight);
  const line = Number(editor.dataset.line);
  let lines = 0;
  const syncScroll = () => {
    gutter.scrollTop = text.scrollTop;
    if (marker) marker.style.top = `${topOf(line) - text.scrollTop}px`;
  };
  const renumber = () => {
    const count = text.value.split("\n").length;
    if (count === lines) return;
    // Once the number of lines changes, the error marker may point at the wrong line.
    if (marker) marker.hidden = lines > 0;
    lines = count;
    gutter.textContent = Array.from({ length: count }, (_, index) => index + 1).join("\n");
    syncScroll();
  };
  text.addEventListener("input", renumber);
  addEventListener("pageshow", renumber);
  text.addEventListener("scroll", syncScroll);
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) text.form.requestSubmit();
  });
  renumber();
  if (marker) {
    const upTo = text.value.split("\n").slice(0, line);
    upTo.push([...upTo.pop()].slice(0, editor.dataset.column - 1).join(""));
    text.focus();
    text.selectionStart = text.selectionEnd = upTo.join("\n").length;
    text.scrollTop = topOf(line) - text.clientHeight / 2;
    syncScroll();
  }
}

// The Back button reloads a page, and cannot reload the response to a POST. So the history entry gets a URL
// that reopens this editor, and stores the typed text with its base revision.
function saveInHistory(editor) {
  const form = editor.closest("form");
  const fields = all("[name]:not(button, [name=csrf], [type=checkbox])", form);
  for (const field of fields) field.value = history.state?.[field.name] ?? field.value;
  let timer = null;
  const save = () => {
    clearTimeout(timer);
    timer = null;
    const typed = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
    history.replaceState(typed, "", editor.dataset.address);
  };
  if (editor.matches("[data-unsaved]")) save();
  for (const event of ["change", "submit"]) form.addEventListener(event, save);
  addEventListener("beforeunload", () => timer && save());
  // Throttled, because browsers limit how often a history entry may be replaced.
  form.addEventListener("input", () => {
    if (timer) return;
    save();
    timer = setTimeout(save, SAVE_INTERVAL_MS);
  });
}

function guardUnsaved(text) {
  let isSent = false;
  text.form.addEventListener("submit", () => (isSent = true));
  addEventListener("beforeunload", (event) => {
    if (!isSent && (text.value !== text.defaultValue || text.closest("[data-unsaved]"))) event.preventDefault();
  });
}

// Submits a form without leaving the page, so that its file input keeps the chosen file.
function showInPlace(form) {
  const result = document.getElementById(form.dataset.shows);
  form.addEventListener("change", (event) => result.contains(event.target) || result.replaceChildren());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const body = new FormData(form, event.submitter);
    form.inert = true;
    try {
      const response = await fetch(form.action, { method: "POST", body });
      const page = await parsed(response);
      result.replaceChildren(...(page.getElementById(result.id) ?? page.querySelector("main") ?? page.body).childNodes);
      document.getElementById("offline").hidden = true;
    } catch {
      result.replaceChildren();
      document.getElementById("offline").hidden = false;
    }
    form.inert = false;
    (result.querySelector("input[name=message]:not([type=hidden])") ?? result).focus();
  });
}

// Submits when an option is picked, but not while the arrow keys step through the options.
function submitOnPick(select) {
  let isStepping = false;
  select.addEventListener("keydown", (event) => (isStepping = ![" ", "Enter"].includes(event.key) && !event.altKey));
  select.addEventListener("pointerdown", () => (isStepping = false));
  select.addEventListener("change", () => isStepping || select.form.submit());
}

// Within [data-enter], Enter presses that part's button instead of the form's first. "/" focuses the search.
document.addEventListener("keydown", (event) => {
  const part = event.target.closest?.("[data-enter]");
  if (part && event.key === "Enter" && event.target.matches("input") && !event.isComposing) {
    event.preventDefault();
    part.querySelector("button").click();
  }
  if (event.key === "/" && !event.target.closest?.("input, textarea, select")) {
    const search = document.querySelector("input[type=search]");
    if (search) event.preventDefault();
    search?.focus();
  }
});

for (const button of all("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}
if (document.querySelector("[data-done]")) {
  const url = new URL(location.href);
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
  for (const next of all(".personal input[name=next]")) next.value = url.pathname + url.search;
}
showLocalTimes(document);
all("[data-submits] select").forEach(submitOnPick);
all(".editor").forEach(saveInHistory);
all(".editor").forEach(enhanceEditor);
all("textarea[name=content]").forEach(guardUnsaved);
all("form[data-shows]").forEach(showInPlace);
if (document.querySelector("[data-refresh]")) runLiveRefresh();
