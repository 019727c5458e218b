"use strict";
const list = document.getElementById("cards");
const search = document.getElementById("search");
const more = document.getElementById("more");
const atOnce = Number(list.dataset.atOnce);
// macOS stores accents decomposed, and keyboards type them composed.
const comparable = (text) => text.normalize().toLowerCase();
const cards = [...list.children].map((element) => ({
  element,
  name: comparable(element.querySelector("h3").textContent),
}));

let limit = atOnce;
let matches = [];

function show(count) {
  const outcome = document.querySelector("[name=outcome]:checked").value;
  const wanted = comparable(search.value.trim());
  limit = count;
  matches = [];
  for (const { element, name } of cards) {
    const isMatch = (!outcome || element.dataset.outcome === outcome) && name.includes(wanted);
    element.hidden = !isMatch;
    if (isMatch) element.classList.toggle("later", matches.push(element) > limit);
  }
  const [found, all] = [matches.length, cards.length].map((number) => number.toLocaleString("en"));
  document.getElementById("status").textContent = found === all ? "" : `${found} of ${all}`;
  document.getElementById("nothing").hidden = matches.length > 0;
  more.hidden = matches.length <= limit;
  more.textContent = `Show more (${(matches.length - limit).toLocaleString("en")} left)`;
}

document.querySelector(".toolbar").addEventListener("input", () => {
  show(atOnce);
  const section = list.parentElement;
  if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
});

more.addEventListener("click", () => {
  const next = matches[limit];
  show(limit + 2 * atOnce);
  next.tabIndex = -1;
  next.focus();
});

// Paper cannot be clicked open.
addEventListener("beforeprint", () => {
  const closed = list.querySelectorAll("article:not([hidden]) details:not([open])");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});

show(atOnce);
