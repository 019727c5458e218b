// What every page gets: local times, shortcuts, confirmations, and parts that keep themselves up to date.

const REFRESH_MS = 2000;
const DOUBLE_PRESS_MS = 500;
const LOCAL = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

function localize(root) {
  for (const time of root.querySelectorAll("time[datetime]")) time.textContent = LOCAL.format(new Date(time.dateTime));
}

// A link, button or field with data-key="x" answers to that key, unless someone is typing or in a menu.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const menu = document.querySelector("details.menu[open]");
  if (event.key === "Escape") {
    menu?.removeAttribute("open");
    return menu ? menu.querySelector("summary").focus() : event.target.blur();
  }
  if (menu || event.target.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=range])")) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target) return;
  event.preventDefault();
  event.stopPropagation();
  if (target.matches("input:not([type=checkbox], [type=radio])")) target.focus();
  else target.click();
}, true);

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-back]")) history.back();
  if (target.dataset.opens) {
    location = `${target.dataset.opens}?${new URLSearchParams(ticked(target).map((box) => [box.name, box.value]))}`;
  }
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches(".menu :is(select, input)")) return;
  event.preventDefault();
  event.target.closest(".menu").querySelector("button").click(); // its own, not the first of the form around it
});

document.addEventListener("toggle", ({ target }) => {
  if (target.matches(".menu[open]")) target.querySelector("select, input:not([type=hidden])")?.focus();
}, true);

document.addEventListener("change", ({ target }) => {
  if (target.closest("[data-submits]")) target.form.requestSubmit();
  if (target.dataset.checks) {
    for (const box of document.getElementsByName(target.dataset.checks)) box.checked = target.checked;
  }
  enableForTicked();
});

// A button with data-needs="name" works once a box of that name is ticked.
const ticked = (button) => [...document.getElementsByName(button.dataset.needs)].filter((box) => box.checked);
function enableForTicked() {
  for (const button of document.querySelectorAll("[data-needs]")) button.disabled = !ticked(button).length;
}
window.addEventListener("pageshow", enableForTicked);

// A second press would make the change twice or, once the next slide is there, decide on that one unseen.
let isSending = false;
window.addEventListener("pageshow", () => {
  isSending = false;
  document.querySelector(".working.notice")?.remove();
});
document.addEventListener("submit", (event) => {
  const { confirm: question, working } = { ...event.target.dataset, ...event.submitter?.dataset };
  const isTooSoon = event.target.matches(".decision") && performance.now() < DOUBLE_PRESS_MS;
  if (isSending || isTooSoon || (question && !confirm(question))) return event.preventDefault();
  isSending = event.target.method === "post";
  if (!working) return; // what a slow form says meanwhile
  const note = { className: "note notice working", role: "status", textContent: working };
  document.body.append(Object.assign(document.createElement("p"), note));
});

// While a page has an element with data-refresh, each with data-live and an id follows the server.
async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  if (isSending) return;
  if (response?.redirected) return location.reload();
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [before, after] = [document, page].map((each) => each.querySelector("[data-refresh]")?.dataset.refresh);
  if (before !== after) return location.reload();
  localize(page);
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) update(part, fresh);
  }
}

// In place, so that the focus, a selection and an open menu all survive.
function update(node, fresh) {
  if (node.isEqualNode(fresh) || node.matches?.("details[open]")) return;
  if (node.nodeType !== Node.ELEMENT_NODE || node.nodeName !== fresh.nodeName || node.id !== fresh.id) {
    return node.replaceWith(fresh);
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  for (const child of [...node.children]) if (child.id && !ids.has(child.id)) child.remove();
  wanted.forEach((child, index) => {
    const present = node.childNodes[index];
    if (present && present.id === child.id) update(present, child);
    else node.insertBefore(child, present ?? null);
  });
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
}

localize(document);
while (document.querySelector("[data-refresh]")) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden) await refresh();
}
