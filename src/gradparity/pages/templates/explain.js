const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const steps = all(".step");
const direction = (step) => ["inputs", "forward", "backward"].find((way) => step.classList.contains(way));
const turn = steps.findIndex((step) => direction(step) === "backward");
let current = 0;

function colourGraph(step) {
  const reached = new Map(steps.slice(0, current + 1).map((done) => [done.dataset.box, direction(done)]));
  for (const way of ["forward", "backward"]) {
    all(".box").forEach((box) => box.classList.toggle(way, reached.get(box.dataset.box) === way));
    all(".arrow").forEach((arrow) =>
      arrow.classList.toggle(way, arrow.dataset.to === step.dataset.box && direction(step) === way));
  }
  all(".box").forEach((box) => box.classList.toggle("current", box.dataset.box === step.dataset.box));

  // Scroll the graph alone, so that the page stays put.
  const frame = byId("graph").getBoundingClientRect();
  const box = (document.querySelector(".box.current") ?? document.querySelector(".box")).getBoundingClientRect();
  byId("graph").scrollTop += box.top + box.height / 2 - frame.top - frame.height / 2;
}

function show(wanted) {
  current = Math.max(0, Math.min(steps.length - 1, wanted));
  const step = steps[current];
  steps.forEach((other) => (other.hidden = other !== step));
  colourGraph(step);
  byId("list").selectedIndex = current;
  byId("position").textContent = `Step ${current + 1} of ${steps.length}`;
  byId("back").setAttribute("aria-disabled", current === 0);
  byId("next").setAttribute("aria-disabled", current === steps.length - 1);
}

function go(wanted) {
  show(wanted);
  const hidden = document.querySelector("nav").getBoundingClientRect().bottom - byId("steps").getBoundingClientRect().top;
  if (hidden > 0) scrollBy(0, -hidden);
  try {
    history.replaceState(null, "", `#step-${current + 1}`);
  } catch {} // a notebook's frame has no address of its own
}

const stepIn = (address) => Number(/#step-(\d+)$/.exec(address)?.[1] ?? 1) - 1;

byId("back").onclick = () => go(current - 1);
byId("next").onclick = () => go(current + 1);
byId("turn").onclick = () => go(turn);
byId("list").onchange = () => go(byId("list").selectedIndex);
byId("mode").onchange = () => document.body.classList.toggle("with-tangents", byId("mode").checked);
all('a[href^="#step-"]').forEach((link) => (link.onclick = (event) => {
  event.preventDefault();
  go(stepIn(link.getAttribute("href")));
}));
all(".box").forEach((box) => (box.onclick = () => {
  const own = steps.filter((step) => step.dataset.box === box.dataset.box);
  const way = box.classList.contains("blamed") ? "backward" : direction(steps[current]);
  go(Math.max(0, steps.indexOf(own.find((step) => direction(step) === way) ?? own[0])));
}));
document.addEventListener("keydown", (event) => {
  const wanted = { ArrowRight: current + 1, ArrowLeft: current - 1, Home: 0, End: steps.length - 1 }[event.key];
  if (wanted === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(wanted);
});
addEventListener("hashchange", () => show(stepIn(location.hash)));
byId("mode").onchange();
show(stepIn(location.hash));
