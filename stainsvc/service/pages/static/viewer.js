// Two OpenSeadragon viewers that move as one, with a swipe, a scale bar and overlays.

const root = document.getElementById("viewer");
const part = (selector) => root.querySelector(selector);
const [stage, divider, waiting] = [".stage", ".divider", ".waiting"].map(part);
const [showUsed, showTrouble] = ["#show-used", "#show-trouble"].map(part);

const PREVIEWS = {
  exact: "Preview, not written",
  approximate: "Preview, not written · exact at 1:1",
};
// On a square of 10 pixels.
const PATTERNS = {
  dots: "M4 5h2",
  rows: "M0 5h10",
  rising: "M-1 11L11 -1M-1 1l2 -2M9 11l2 -2",
  falling: "M-1 -1L11 11M9 -1l2 2M-1 9l2 2",
  grid: "M0 5h10M5 0v10",
  crosses: "M0 0L10 10M10 0L0 10",
};

// OpenSeadragon adds an inline style, which the content policy forbids, unless it finds this. It is not HTML, so inert.
const standIn = document.createElementNS(null, "style");
standIn.setAttribute("data-openseadragon-mobile-css", "");
document.head.append(standIn);

async function describe(query = "") {
  const response = await fetch(`${root.dataset.pictures}/view${query}`);
  if (response.ok) return response.json();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error(page.querySelector(".alone [role=alert]")?.textContent ?? "The slide cannot be opened.");
}

function tileSource(view, side) {
  const [width, height] = view.size;
  const maxLevel = Math.max(Math.ceil(Math.log2(Math.max(width, height))), 0);
  return {
    width, height, maxLevel, tileSize: view.tileSize, tileOverlap: 0,
    minLevel: Math.min(maxLevel, Math.log2(view.tileSize)),
    // OpenSeadragon keeps tiles by their address, and those from before the end are drafts.
    getTileUrl: (level, x, y) => `${root.dataset.pictures}/${side}/${maxLevel - level}/${x}/${y}.jpg${view.progress < 1 ? "?draft" : ""}`,
  };
}

function openPane(view, side) {
  const pane = part(`.pane.${side}`);
  if (view.problems[side]) {
    Object.assign(pane.querySelector(".missing"), { hidden: false, textContent: view.problems[side] });
    return null;
  }
  const viewer = OpenSeadragon({
    element: pane.querySelector(".deep-zoom"),
    tileSources: tileSource(view, side),
    drawer: "canvas",
    showNavigationControl: false,
    animationTime: matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 0.35,
    maxZoomPixelRatio: 4,
    minZoomImageRatio: 0.8,
    visibilityRatio: 0.5,
    imageLoaderLimit: 3, // a browser has six connections, and what it has asked for cannot be called off
    maxImageCacheCount: 400,
    timeout: 120_000,
    gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
  });
  viewer.canvas.setAttribute("role", "group");
  viewer.canvas.setAttribute("aria-label", `The ${side} slide. The arrow keys move it.`);
  viewer.addHandler("canvas-key", (event) => {
    event.preventDefaultAction = !/^(Arrow|[=_0]$)/.test(event.originalEvent.key); // it would also turn and flip
  });
  viewer.addHandler("tile-load-failed", () => say("Some of the slide did not load. Reload the page to try again."));
  return { side, viewer, marks: pane.querySelector(".marks") };
}

function keepInStep(panes) {
  let leader = null;
  for (const { viewer } of panes) {
    const lead = ({ immediately }) => {
      if (leader) return;
      leader = viewer;
      for (const { viewer: other } of panes.filter((pane) => pane.viewer !== viewer)) {
        other.viewport.zoomTo(viewer.viewport.getZoom(), null, immediately);
        other.viewport.panTo(viewer.viewport.getCenter(), immediately);
      }
      leader = null;
    };
    viewer.addHandler("zoom", lead);
    viewer.addHandler("pan", lead);
  }
}

/** From the slide's pixels to the pane's. */
function placement({ viewport }, view) {
  const bounds = viewport.getBounds(true);
  const scale = viewport.getContainerSize().x / bounds.width;
  return new DOMMatrix().scale(scale).translate(-bounds.x, -bounds.y).scale(1 / view.size[0]);
}

function drawScale(viewer, view) {
  const perPixel = (view.pixelSize?.[0] ?? 1) / placement(viewer, view).a;
  const power = 10 ** Math.floor(Math.log10(140 * perPixel));
  const length = power * [5, 2, 1].find((step) => step * power <= 140 * perPixel);
  const microns = length >= 1000 ? `${length / 1000} mm` : `${+length.toPrecision(1)} µm`;
  part(".scale span").style.width = `${length / perPixel}px`;
  part(".scale output").textContent = view.pixelSize ? microns : `${length} pixels`;
  part(".scale").hidden = false;
}

function swatch({ color, pattern }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 10, height: 10 });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: `${color}44`, strokeStyle: "#fff8", lineWidth: 3.5 });
  context.fillRect(0, 0, 10, 10);
  context.stroke(new Path2D(PATTERNS[pattern])); // so that it shows on dark ink too
  Object.assign(context, { strokeStyle: color, lineWidth: 2 });
  context.stroke(new Path2D(PATTERNS[pattern]));
  return canvas;
}

function prepare(layer) {
  const path = new Path2D();
  for (const rectangle of layer.rectangles) path.rect(...rectangle);
  const item = document.createElement("li");
  const key = Object.assign(document.createElement("canvas"), { width: 20, height: 14 });
  const context = key.getContext("2d");
  const fill = (context.fillStyle = context.createPattern(swatch(layer), "repeat"));
  context.fillRect(0, 0, key.width, key.height);
  item.append(key, layer.name);
  part(".legend").append(item);
  return { path, fill, color: layer.color, item, box: layer.is_trouble ? showTrouble : showUsed };
}

function drawMarks({ viewer, marks }, view, layers) {
  Object.assign(marks, { width: marks.clientWidth, height: marks.clientHeight });
  const context = marks.getContext("2d");
  for (const layer of layers.filter(({ box }) => box.checked)) {
    const placed = new Path2D();
    placed.addPath(layer.path, placement(viewer, view));
    // An outline, of which the part between neighbouring rectangles is then erased.
    Object.assign(context, { strokeStyle: layer.color, lineWidth: 3, fillStyle: "#000" }).stroke(placed);
    Object.assign(context, { globalCompositeOperation: "destination-out" }).fill(placed);
    Object.assign(context, { globalCompositeOperation: "source-over", fillStyle: layer.fill }).fill(placed);
  }
}

function offerOverlays(panes, view) {
  const layers = view.layers.map(prepare);
  // The normalized side stays clear, to be judged, unless it is the only one.
  const draw = () => drawMarks(panes[0], view, layers);
  const change = () => {
    for (const { item, box } of layers) item.hidden = !box.checked;
    part(".legend").hidden = layers.every(({ item }) => item.hidden);
    draw();
  };
  for (const box of [showUsed, showTrouble]) {
    box.disabled = !layers.some((layer) => layer.box === box);
    box.parentElement.title = box.disabled ? "There is none to show" : "";
    remember(box, change);
  }
  panes[0].viewer.addHandler("update-viewport", draw);
  change();
}

function offerSwipe() {
  const move = (percent) => {
    const kept = Math.min(Math.max(percent, 0), 100);
    divider.ariaValueNow = Math.round(kept);
    stage.style.setProperty("--split", `${kept}%`);
  };
  divider.addEventListener("pointerdown", (event) => divider.setPointerCapture(event.pointerId));
  divider.addEventListener("pointermove", (event) => {
    const { left, width } = stage.getBoundingClientRect();
    if (divider.hasPointerCapture(event.pointerId)) move((100 * (event.clientX - left)) / width);
  });
  divider.addEventListener("keydown", ({ key }) => {
    move(Number(divider.ariaValueNow) + ({ ArrowLeft: -5, ArrowRight: 5, Home: -100, End: 100 }[key] ?? 0));
  });
}

function offerZoom(viewer, view) {
  const { viewport } = viewer;
  // A slide that filled the pane in one layout should fill it in the other.
  part(".choices").addEventListener("change", () => {
    if (viewport.getZoom() > 1.01 * viewport.getHomeZoom()) return;
    viewer.addOnceHandler("after-resize", () => requestAnimationFrame(() => viewport.goHome(true)));
  });
  const zooms = {
    in: () => viewport.zoomBy(2),
    out: () => viewport.zoomBy(1 / 2),
    fit: () => viewport.goHome(),
    full: () => viewport.zoomTo(view.size[0] / viewport.getContainerSize().x),
  };
  for (const button of root.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => {
      zooms[button.dataset.zoom]();
      viewport.applyConstraints();
    });
  }
}

/** A choice carries over to the next slide. */
function remember(input, then = () => {}) {
  const [key, value] = [input.name || input.id, input.value];
  if (sessionStorage.getItem(key) === value && !input.disabled) input.checked = true;
  input.addEventListener("change", () => {
    sessionStorage.setItem(key, input.checked ? value : "");
    then();
  });
}

function say(text) {
  Object.assign(waiting, { textContent: text, hidden: !text });
}

async function start() {
  for (const input of document.getElementsByName("layout")) remember(input);
  offerSwipe();
  let view = await describe("?afresh=true");
  if (view.preview) part(".normalized figcaption").textContent = PREVIEWS[view.preview];
  const panes = ["original", "normalized"].map((side) => openPane(view, side)).filter(Boolean);
  await Promise.all(panes.map(({ viewer }) => new Promise((resolve) => viewer.addOnceHandler("open", resolve))));
  say("");
  if (!panes.length) return;
  const [{ viewer }] = panes;
  keepInStep(panes);
  offerZoom(viewer, view);
  offerOverlays(panes, view);
  viewer.addHandler("update-viewport", () => drawScale(viewer, view));
  viewer.canvas.focus({ preventScroll: true, focusVisible: false });
  if (view.progress === 1) return;
  while (view.progress < 1) {
    say(`This file has no small levels, so the overview is rough until it is made: ${Math.floor(100 * view.progress)}%`);
    view = await describe();
  }
  for (const { side, viewer } of panes) viewer.addTiledImage({ tileSource: tileSource(view, side), index: 0, replace: true });
  say("");
}

await start().catch((error) => say(error.message));
root.ariaBusy = false;
