// What makes the pages nicer. Each works without it.
"use strict";

const REFRESH_PAUSE_MS = 2000;
const REFRESH_TIMEOUT_MS = 10000;
const KEEP_PAUSE_MS = 500;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function showLocalTimes(root) {
  for (const time of all("time[datetime]", root)) {
    time.title = time.dateTime;
    // This locale writes the year first, as both of our languages do.
    time.textContent = new Date(time.dateTime).toLocaleString("sv-SE");
  }
}

// Replaces the parts that are marked as live, but not under the hands of someone who uses them.
async function keepLive() {
  const offline = document.getElementById("offline");
  for (;;) {
    await new Promise((resume) => setTimeout(resume, REFRESH_PAUSE_MS));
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
  return isSelected || all("input", part).some((input) => input.value !== input.defaultValue);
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
  const [text, gutter, flaw] = ["textarea", ".gutter", ".flaw"].map((name) => editor.querySelector(name));
  const { lineHeight, paddingTop } = getComputedStyle(text);
  const topOf = (line) => parseFloat(paddingTop) + (line - 1) * parseFloat(lineHeight);
  const line = Number(editor.dataset.line);
  let lines = 0;
  const follow = () => {
    gutter.scrollTop = text.scrollTop;
    if (flaw) flaw.style.top = `${topOf(line) - text.scrollTop}px`;
  };
  const number = () => {
    const count = text.value.split("\n").length;
    if (count === lines) return;
    // The mark would now be at another line.
    if (flaw) flaw.hidden = lines > 0;
    lines = count;
    gutter.textContent = Array.from({ length: count }, (_, index) => index + 1).join("\n");
    follow();
  };
  text.addEventListener("input", number);
  addEventListener("pageshow", number);
  text.addEventListener("scroll", follow);
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) text.form.requestSubmit();
  });
  number();
  if (flaw) {
    const upTo = text.value.split("\n").slice(0, line);
    upTo.push([...upTo.pop()].slice(0, editor.dataset.column - 1).join(""));
    text.focus();
    text.selectionStart = text.selectionEnd = upTo.join("\n").length;
    text.scrollTop = topOf(line) - text.clientHeight / 2;
    follow();
  }
}

// Back loads a page anew, and cannot load one that has answered a form. So the history entry gets an address
// that opens this editor, and holds what was typed, with the revision that it is an edit of.
function keepInHistory(editor) {
  const form = editor.closest("form");
  const fields = all("[name]:not(button, [name=csrf], [type=checkbox])", form);
  for (const field of fields) field.value = history.state?.[field.name] ?? field.value;
  let timer = null;
  const keep = () => {
    clearTimeout(timer);
    timer = null;
    const typed = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
    history.replaceState(typed, "", editor.dataset.address);
  };
  if (editor.matches("[data-unsaved]")) keep();
  for (const event of ["change", "submit"]) form.addEventListener(event, keep);
  addEventListener("beforeunload", () => timer && keep());
  // Browsers limit how often an entry may change.
  form.addEventListener("input", () => {
    if (timer) return;
    keep();
    timer = setTimeout(keep, KEEP_PAUSE_MS);
  });
}

function guardUnsaved(text) {
  let isSent = false;
  text.form.addEventListener("submit", () => (isSent = true));
  addEventListener("beforeunload", (event) => {
    if (!isSent && (text.value !== text.defaultValue || text.closest("[data-unsaved]"))) event.preventDefault();
  });
}

// Sends a form without leaving the page, so that it keeps its file.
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

// Keys step through the options, and only one that is picked from the open list is meant.
function submitOnPick(select) {
  let isStepping = false;
  select.addEventListener("keydown", (event) => (isStepping = ![" ", "Enter"].includes(event.key) && !event.altKey));
  select.addEventListener("pointerdown", () => (isStepping = false));
  select.addEventListener("change", () => isStepping || select.form.submit());
}

// Enter would press the first button of the form, which in these parts is another.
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
all(".editor").forEach(keepInHistory);
all(".editor").forEach(enhanceEditor);
all("textarea[name=content]").forEach(guardUnsaved);
all("form[data-shows]").forEach(showInPlace);
if (document.querySelector("[data-refresh]")) keepLive();
