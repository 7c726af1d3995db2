// Keeps a page up to date, by fetching it again and swapping its <main>. Every page works without it.
"use strict";

const kFocusable = "a[href], button, input, select, summary";
const kTimeoutMilliseconds = 15000;
let shown = document.querySelector("main").innerHTML;

// A swap would throw away what the reader has typed or selected.
function isInUse(main) {
  const isEdited = (field) =>
    field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
  return (
    document.activeElement.matches("input, select") ||
    [...main.querySelectorAll("input")].some(isEdited) ||
    !document.getSelection().isCollapsed
  );
}

function swap(main, fresh) {
  const all = (selector) => [...main.querySelectorAll(selector)];
  const focused = all(kFocusable).indexOf(document.activeElement);
  const opened = all("details[open]").map((details) => details.id);
  const scrolled = all(".scroll").map((box) => [box.scrollLeft, box.scrollTop]);
  main.replaceChildren(...fresh.childNodes);
  main.dataset.refresh = fresh.dataset.refresh;
  for (const details of all("details")) details.open = opened.includes(details.id);
  all(".scroll").forEach((box, i) => box.scrollTo(...(scrolled[i] ?? [0, 0])));
  all(kFocusable)[focused]?.focus({ preventScroll: true });
}

async function update(main) {
  // Not location.href: fetch refuses an address with a password in it.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(kTimeoutMilliseconds) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  document.title = page.title;
  if (fresh.innerHTML === shown || isInUse(main)) return;
  shown = fresh.innerHTML;
  swap(main, fresh);
}

// Until the time is up, or a hidden tab is shown again.
function pause(seconds) {
  return new Promise((resolve) => {
    setTimeout(resolve, 1000 * seconds);
    document.onvisibilitychange = resolve;
  });
}

async function keepUpToDate(main) {
  while (Number(main.dataset.refresh) > 0) {
    await pause(Number(main.dataset.refresh));
    if (document.hidden) continue;
    document.getElementById("stale").hidden = await update(main).then(
      () => true,
      () => false,
    );
  }
}

keepUpToDate(document.querySelector("main"));
