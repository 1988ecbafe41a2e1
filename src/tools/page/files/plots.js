// The timeline, the roofline, the memory plan and the errors.

const BOTTOM = 18;  // room for the labels

function caption(id, text) {
  byId(id).querySelector("small").textContent = text;
}

/** Places the rows of the graph side by side, and labels them with their steps. */
function alongSteps(chart, left) {
  const x = linear(0, steps.length, left, chart.width);
  const rows = roundTicks(0, steps.length - 1, 6).filter(Number.isInteger);
  chart.scale(rows, (row) => x(row + 0.5), (row) => `${row === 0 ? "step " : ""}${steps[row].step}`);
  return x;
}

function startTimeline() {
  let [from, to] = [0, totalMs];
  const timeline = new Chart("timeline", (chart) => {
    const x = linear(from, to, 0, chart.width);
    const height = chart.height - BOTTOM;
    chart.scale(roundTicks(from, to, 10), x, (ms) => `${Number(ms.toPrecision(6))} ms`);
    for (const step of steps) {
      if (step.start > to || step.start + step.ms < from) continue;
      const width = x(step.start + step.ms) - x(step.start);
      chart.box(step, x(step.start), 2, width, height - 2, () => timeText(step.ms));
      if (width > 16 && width > chart.pen.measureText(step.type).width + 6) {
        chart.text(step.type, x(step.start) + width / 2, height / 2 + 1, "center", "#fff");
      }
    }
  });
  timeline.canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const share = event.offsetX / timeline.width;
    const span = Math.min(Math.max((to - from) * 1.002 ** event.deltaY, totalMs / 1e4), totalMs);
    const start = from + share * (to - from - span) + (event.deltaX / timeline.width) * span;
    from = Math.min(Math.max(start, 0), totalMs - span);
    to = from + span;
    timeline.draw();
  }, { passive: false });
}

function startRoofline() {
  const shown = steps.filter((step) => step.flops > 0 && step.bytes > 0 && step.ms > 0);
  if (shown.length === 0) return caption("roofline", "no contraction has known sizes");
  const bandwidth = `${bytesText(data.bytes_per_ms * 1000)}/s`;
  caption("roofline", `measured: ${rateText(data.flops_per_ms)}, ${bandwidth}`);
  const ridge = data.flops_per_ms / data.bytes_per_ms;
  const intensity = (step) => step.flops / step.bytes;
  const rate = (step) => step.flops / step.ms;
  const left = 84;
  new Chart("roofline", (chart) => {
    const x = logarithmic([ridge, ...shown.map(intensity)], left, chart.width);
    const roof = (value) => Math.min(value * data.bytes_per_ms, data.flops_per_ms);
    const y = logarithmic([roof(x.low), roof(x.high), ...shown.map(rate)], chart.height - BOTTOM, 6);
    chart.rules(y.ticks, y, rateText, left);
    chart.scale(x.ticks, x, (value) => `${Number(value.toPrecision(1))} FLOP/B`);
    chart.line([x.low, ridge, x.high].map((value) => [x(value), y(roof(value))]), cssColour("ink"));
    for (const step of shown) {
      chart.dot(step, x(intensity(step)), y(rate(step)), 4 + 5 * Math.sqrt(step.ms / longestMs),
                () => `${rateText(rate(step))}, ${percentText(step.floor_ms / step.ms)} of the roofline`);
    }
  });
}

function startMemory() {
  if (!data.memory) return caption("memory", "it is made during each run");
  const { bytes, blocks } = data.memory;
  caption("memory", `${bytesText(sum(blocks.map((block) => block.bytes)))} of activations in ${bytesText(bytes)}`);
  const left = 56;
  new Chart("memory", (chart) => {
    const y = linear(0, bytes, chart.height - BOTTOM, 6);
    chart.rules(roundTicks(0, bytes, 5), y, bytesText, left);
    const x = alongSteps(chart, left);
    for (const block of blocks) {
      const [first, last] = [stepNumbered.get(block.first), stepNumbered.get(block.last)];
      const top = y(block.offset + block.bytes);
      chart.box(first, x(first.row), top, x(last.row + 1) - x(first.row), y(block.offset) - top,
                () => `${bytesText(block.bytes)}, kept until step ${last.step}`);
    }
  });
}

function startErrors() {
  byId("errors").hidden = !data.comparison;
  if (!data.comparison) return;
  caption("errors", data.comparison.tolerance);
  const errors = data.comparison.layers.filter((one) => !isBroken(one) && one.l2 > 0).map((one) => one.l2);
  const severity = (finding) => (isBroken(finding) ? Number.MAX_VALUE : finding.l2);
  const left = 62;
  new Chart("errors", (chart) => {
    const [top, bottom] = [6, chart.height - BOTTOM - 2];
    const y = logarithmic(errors.length > 0 ? errors : [1e-7], bottom - 16, top + 18);
    chart.rules(y.ticks, y, (value) => value.toExponential(0), left);
    chart.rules([top, bottom], (place) => place, (place) => (place === top ? "not finite" : "0"), left);
    const x = alongSteps(chart, left);
    for (const step of steps.filter((one) => one.findings.length > 0)) {
      const worst = step.findings.reduce((a, b) => (severity(b) > severity(a) ? b : a));
      const height = isBroken(worst) ? top : worst.l2 > 0 ? y(worst.l2) : bottom;
      chart.dot(step, x(step.row + 0.5), height, 6, () => `${worst.tensor}: ${findingText(worst)}`,
                differs(step) ? cssColour("bad") : PALETTE[0]);
    }
  });
}
