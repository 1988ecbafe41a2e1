// The steps in the order of a run, with their dependencies in lanes beside them. Only the rows in
// sight exist, so a graph of any size scrolls alike.

const ROW_HEIGHT = 24;
const LANE_WIDTH = 11;
const MOST_LANES = 16;

/** A step's result keeps its lane down to its last reader. Returns how many lanes there are. */
function assignLanes() {
  const busyUntil = [];
  for (const step of steps) {
    const free = busyUntil.findIndex((row) => row <= step.row);
    const lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = step.readers.at(-1)?.row ?? step.row;
    step.lane = Math.min(lane, MOST_LANES - 1);
  }
  return Math.min(busyUntil.length, MOST_LANES);
}

const lanesWidth = (assignLanes() + 1) * LANE_WIDTH;
const longestMs = most(steps.map((step) => step.ms));

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function makeRow(step) {
  const bar = make("span", "bar");
  bar.style.width = `${Math.max((100 * step.ms) / longestMs, 2)}%`;
  bar.style.background = colourOf(step.type);
  const row = make(
    "div", "row",
    make("span", "number soft", step.step),
    make("span", differs(step) ? "bad" : "", step.operations),
    make("span", "soft", step.nodes.slice(0, 8).join(", ")),
    make("span", "", step.shape),
    make("span", "soft", step.precision),
    make("span", "time", timeText(step.ms)),
    bar,
  );
  row.classList.toggle("chosen", step === state.chosen);
  row.classList.toggle("dim", isDimmed(step));
  row.style.paddingLeft = `${lanesWidth}px`;
  row.onclick = () => change({ chosen: step });
  return row;
}

function makeLanes(first, end) {
  const x = (step) => (step.lane + 1) * LANE_WIDTH;
  const y = (row) => (Math.min(Math.max(row, first - 2), end + 2) - first + 0.5) * ROW_HEIGHT;
  const paths = { far: "", near: "" };
  for (const to of steps.slice(first)) {
    for (const from of to.sources.filter((source) => source.row < end)) {
      const bend = y(to.row) - 0.7 * ROW_HEIGHT;
      paths[from === state.chosen || to === state.chosen ? "near" : "far"] +=
        `M${x(from)} ${y(from.row)}V${bend}Q${x(from)} ${y(to.row)} ${x(to)} ${y(to.row)}`;
    }
  }
  return [
    ...Object.entries(paths).map(([name, d]) => shape("path", { class: name, d })),
    ...steps.slice(first, end).map((step) =>
      shape("circle", { cx: x(step), cy: y(step.row), r: 4, fill: colourOf(step.type) })),
  ];
}

function drawGraph() {
  const scroller = byId("scroller");
  const first = Math.max(Math.floor(scroller.scrollTop / ROW_HEIGHT) - 4, 0);
  const end = Math.min(first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 9, steps.length);
  byId("rows").style.top = byId("lanes").style.top = `${first * ROW_HEIGHT}px`;
  byId("rows").replaceChildren(...steps.slice(first, end).map(makeRow));
  byId("lanes").setAttribute("width", lanesWidth);
  byId("lanes").setAttribute("height", (end - first) * ROW_HEIGHT);
  byId("lanes").replaceChildren(...makeLanes(first, end));
}

/** Chooses the step, and scrolls to it unless it is in sight. */
function reveal(step) {
  if (!step) return;
  const scroller = byId("scroller");
  const below = step.row * ROW_HEIGHT - scroller.scrollTop;
  if (below < 0 || below + ROW_HEIGHT > scroller.clientHeight) {
    scroller.scrollTop = ROW_HEIGHT * (step.row - Math.floor(scroller.clientHeight / ROW_HEIGHT / 2));
  }
  change({ chosen: step });
}

function drawMatches() {
  const matches = [...(state.matches ?? [])];
  const position = matches.indexOf(state.chosen) + 1;
  byId("matches").value = state.matches === null ? ""
    : position > 0 ? `${position} of ${matches.length}` : `${matches.length} found`;
}

function startGraph() {
  const scroller = byId("scroller");
  const search = byId("search");
  byId("sheet").style.height = `${steps.length * ROW_HEIGHT}px`;
  views.push(drawGraph, drawMatches);
  scroller.onscroll = drawGraph;
  new ResizeObserver(drawGraph).observe(scroller);
  scroller.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move || !state.chosen) return;
    event.preventDefault();
    reveal(steps[state.chosen.row + move]);
  };
  search.oninput = () => {
    const text = search.value.toLowerCase();
    const found = steps.filter((step) => step.words.includes(text));
    state.matches = text ? new Set(found) : null;
    if (text && found.length > 0) reveal(found[0]);
    else change({});
  };
  search.onkeydown = (event) => {
    if (event.key !== "Enter" || state.matches === null) return;
    const matches = [...state.matches];
    const next = matches.indexOf(state.chosen) + (event.shiftKey ? -1 : 1);
    reveal(matches.at(next % matches.length));
  };
}
