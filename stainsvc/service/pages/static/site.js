// What every page gets: local times, shortcuts, confirmations, and parts that keep themselves up to date.

const REFRESH_MS = 2000;
const LOCAL = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

function localize(root) {
  for (const time of root.querySelectorAll("time[datetime]")) time.textContent = LOCAL.format(new Date(time.dateTime));
}

// A link, button or field with data-key="x" answers to that key, unless someone is typing.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.key === "Escape") {
    const menu = document.querySelector("details.menu[open]");
    menu?.removeAttribute("open");
    return menu ? menu.querySelector("summary").focus() : event.target.blur();
  }
  if (event.target.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=range])")) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target) return;
  event.preventDefault();
  event.stopPropagation();
  if (target.matches("input:not([type=checkbox], [type=radio])")) target.focus();
  else target.click();
}, true);

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-back]")) history.back();
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("toggle", ({ target }) => {
  if (target.matches(".menu[open]")) target.querySelector("select, input:not([type=hidden])")?.focus();
}, true);

document.addEventListener("change", ({ target }) => {
  if (target.closest("[data-submits]")) target.form.requestSubmit();
  if (target.dataset.checks) {
    for (const box of document.getElementsByName(target.dataset.checks)) box.checked = target.checked;
  }
});

// A second click while the first is on its way would make the change twice.
let isSending = false;
window.addEventListener("pageshow", () => { isSending = false; });
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (isSending || (question && !confirm(question))) event.preventDefault();
  else isSending = event.target.method === "post";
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
