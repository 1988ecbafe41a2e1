// A canvas whose marks stand for steps, and can be pointed at.

const cssColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const linear = (low, high, from, to) => (value) =>
  from + ((to - from) * (value - low)) / (high - low || 1);

/** Covers whole powers of ten, and has at most six of them as its `ticks`. */
function logarithmic(values, from, to) {
  const low = Math.floor(Math.log10(least(values)));
  const high = Math.max(Math.ceil(Math.log10(most(values))), low + 1);
  const place = linear(low, high, from, to);
  const ticks = [];
  for (let power = low; power <= high; power += Math.ceil((high - low) / 5)) ticks.push(10 ** power);
  return Object.assign((value) => place(Math.log10(value)), { ticks, low: 10 ** low, high: 10 ** high });
}

/** Round numbers from `low` to `high`, about `count` of them. */
function roundTicks(low, high, count) {
  const rough = (high - low || 1) / count;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const ticks = [];
  for (let i = Math.ceil(low / gap); i * gap <= high; ++i) ticks.push(i * gap);
  return ticks;
}

class Chart {
  /** `paint` is called with the chart whenever anything changes. */
  constructor(id, paint) {
    this.canvas = byId(id).querySelector("canvas");
    this.pen = this.canvas.getContext("2d");
    this.paint = paint;
    this.marks = [];
    views.push(() => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.canvas.onclick = (event) => reveal(this.markAt(event)?.step);
    this.canvas.onmousemove = (event) => this.showTip(event);
    this.canvas.onmouseleave = () => (byId("tip").hidden = true);
  }

  draw() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
    this.marks = [];
    this.paint(this);
    this.pen.strokeStyle = cssColour("ink");
    this.pen.lineWidth = 1.5;
    for (const { step, x, y, width, height } of this.marks) {
      if (step === state.chosen) this.pen.strokeRect(x - 1, y - 1, width + 2, height + 2);
    }
  }

  text(words, x, y, align, colour = cssColour("soft")) {
    this.pen.fillStyle = colour;
    this.pen.textAlign = align;
    this.pen.fillText(words, x, y);
  }

  line(points, colour) {
    this.pen.strokeStyle = colour;
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(x, y);
    this.pen.stroke();
  }

  /** Grid lines from `left` on, with their labels before them. */
  rules(ticks, y, label, left) {
    for (const tick of ticks) {
      this.line([[left, y(tick)], [this.width, y(tick)]], cssColour("line"));
      this.text(label(tick), left - 6, y(tick), "right");
    }
  }

  /** Labels along the bottom. */
  scale(ticks, x, label) {
    for (const tick of ticks) {
      const half = this.pen.measureText(label(tick)).width / 2;
      this.text(label(tick), Math.min(Math.max(x(tick), half), this.width - half), this.height - 6, "center");
    }
  }

  box(step, x, y, width, height, note, colour = colourOf(step.type)) {
    this.marks.push({ step, x, y, width, height, note });
    this.pen.globalAlpha = isDimmed(step) ? 0.12 : 0.9;
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width > 3 ? width - 1 : Math.max(width, 1), height > 3 ? height - 1 : Math.max(height, 1));
    this.pen.globalAlpha = 1;
  }

  dot(step, x, y, size, note, colour) {
    this.box(step, x - size / 2, y - size / 2, size, size, note, colour);
  }

  /** The nearest one, within a few pixels. */
  markAt({ offsetX, offsetY }) {
    let nearest = { gap: 5 };
    for (const mark of this.marks) {
      const gap = Math.hypot(Math.max(mark.x - offsetX, offsetX - mark.x - mark.width, 0),
                             Math.max(mark.y - offsetY, offsetY - mark.y - mark.height, 0));
      if (gap <= nearest.gap) nearest = { gap, mark };
    }
    return nearest.mark;
  }

  showTip(event) {
    const mark = this.markAt(event);
    const tip = byId("tip");
    tip.hidden = !mark;
    this.canvas.style.cursor = mark ? "pointer" : "";
    if (!mark) return;
    tip.textContent = `${mark.step.step} ${mark.step.operations}: ${mark.note()}`;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - 390)}px`;
    tip.style.top = `${event.clientY - tip.offsetHeight - 8}px`;
  }
}
