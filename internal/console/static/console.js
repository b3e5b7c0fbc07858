// Every page works without this. It asks before what cannot be undone, shows local times, and keeps live parts fresh.

const REFRESH_MS = 5000;
const clock = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

/** @param {ParentNode} root */
function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    const text = clock.format(new Date(time.dateTime));
    if (time.hasAttribute("data-clock")) time.textContent = text;
    else time.title = text;
  }
}

/**
 * A part is left alone while its text is selected or it has the focus.
 * @param {Element} part
 */
function inUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || (selection !== null && !selection.isCollapsed && selection.containsNode(part, true));
}

async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (document.hidden || parts.length === 0 || document.querySelector("[aria-busy]")) return;
  const response = await fetch(location.href, { headers: { "X-Refresh": "1" } });
  if (response.redirected) location.reload(); // the session has ended
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  localize(fresh);
  for (const part of parts) {
    const next = fresh.querySelector(`[data-live="${part.getAttribute("data-live")}"]`);
    if (next === null) location.reload(); // it has stopped changing
    else if (!inUse(part) && !next.isEqualNode(part)) part.replaceWith(next);
  }
}

async function keepFresh() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    await refresh().catch(() => undefined); // the server may be restarting
  }
}

/** @param {Element} button */
async function copy(button) {
  const code = button.previousElementSibling;
  if (code === null) return;
  getSelection()?.selectAllChildren(code); // enough where there is no clipboard, as over plain HTTP
  await navigator.clipboard.writeText(code.textContent ?? "");
  button.textContent = "Copied";
}

addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.hasAttribute("data-copy")) copy(target).catch(() => undefined);
});

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (document.querySelector("[aria-busy]") || (question !== undefined && !confirm(question))) event.preventDefault();
  else event.submitter?.setAttribute("aria-busy", "true");
});

addEventListener("pageshow", () => document.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));

// So that reloading the page that shows a new key does not make another.
if (document.querySelector("[data-secret]")) history.replaceState(null, "", location.href);

localize(document);
if (!document.body.hasAttribute("data-still")) void keepFresh();
