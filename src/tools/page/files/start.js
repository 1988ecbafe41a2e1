// The heading, and the step that is chosen at first: where the error starts, or else the slowest.

function showHeading() {
  const comparison = data.comparison;
  document.title = `${data.title} · Taut`;
  byId("title").textContent = data.title;
  byId("setting").textContent = [
    `${data.precision} on ${data.device}`,
    ...(comparison ? [`against ${comparison.against}`] : []),
    data.inputs.slice(0, 4).join(", ") + (data.inputs.length > 4 ? ", …" : ""),
  ].join(" · ");
  const figures = [
    ["source nodes", new Set(steps.flatMap((step) => step.nodes)).size],
    ["steps", steps.length],
    ["their time", timeText(totalMs)],
  ];
  const floor = sum(steps.map((step) => step.floor_ms));
  if (floor > 0) figures.push(["of the roofline", percentText(floor / totalMs)]);
  if (comparison) {
    figures.push(["outputs", comparison.agrees ? "agree" : make("span", "bad", "differ")]);
  }
  byId("figures").append(...figures.map((figure) => make("div", "", ...makeFacts([figure]))));
  for (const type of types.slice(0, PALETTE.length)) {
    const swatch = make("i");
    swatch.style.background = colourOf(type);
    byId("legend").append(make("li", "", swatch, `${type} ${percentText(typeTimes.get(type) / totalMs)}`));
  }
}

showHeading();
views.push(drawDetails);
startGraph();
if (steps.length > 0) {
  startTimeline();
  startRoofline();
  startMemory();
  startErrors();
}
const culprit = data.comparison?.layers.find((finding) => !finding.agrees);
reveal(stepNumbered.get(culprit?.step) ?? steps.find((step) => step.ms === longestMs));
