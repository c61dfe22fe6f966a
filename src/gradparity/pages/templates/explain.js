const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const steps = all(".step");
const direction = (step) => (step.classList.contains("forward") ? "forward" : "backward");
const turn = steps.findIndex((step) => direction(step) === "backward");
let current = 0;

function show(wanted) {
  current = Math.max(0, Math.min(steps.length - 1, wanted));
  const step = steps[current];
  steps.forEach((other) => (other.hidden = other !== step));

  const reached = new Map(steps.slice(0, current + 1).map((done) => [done.dataset.box, direction(done)]));
  for (const way of ["forward", "backward"]) {
    all(".box").forEach((box) => box.classList.toggle(way, reached.get(box.dataset.box) === way));
    all(".arrow").forEach((arrow) =>
      arrow.classList.toggle(way, arrow.dataset.to === step.dataset.box && direction(step) === way));
  }
  all(".box").forEach((box) => box.classList.toggle("current", box.dataset.box === step.dataset.box));

  // Scroll the graph alone, so that the page stays put.
  const frame = byId("graph").getBoundingClientRect();
  const box = document.querySelector(".box.current").getBoundingClientRect();
  byId("graph").scrollTop += box.top + box.height / 2 - frame.top - frame.height / 2;

  byId("position").textContent = `Step ${current + 1} of ${steps.length}: ${direction(step)}`;
  byId("back").setAttribute("aria-disabled", current === 0);
  byId("next").setAttribute("aria-disabled", current === steps.length - 1);
}

byId("back").onclick = () => show(current - 1);
byId("next").onclick = () => show(current + 1);
byId("turn").onclick = () => show(turn);
all(".box").forEach((box) => (box.onclick = () => {
  const own = steps.filter((step) => step.dataset.box === box.dataset.box);
  const step = own.find((step) => direction(step) === direction(steps[current])) ?? own[0];
  if (step) show(steps.indexOf(step));
}));
document.addEventListener("keydown", (event) => {
  const wanted = { ArrowRight: current + 1, ArrowLeft: current - 1, Home: 0, End: steps.length - 1 }[event.key];
  if (wanted === undefined || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("pre")) return;
  event.preventDefault();
  show(wanted);
});
show(0);
