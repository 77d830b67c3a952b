// A chart over time: bars or an area, read by pointer or by arrow keys. A null is a gap, never a zero.

import { h, show, svg } from "./dom.js";
import { NONE, clock, day, dayAndTime } from "./format.js";

const HEIGHT = 150, TOP = 8, BOTTOM = 22, LEFT = 52;
const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 5760];

/** The least round number that is no less than the value, and whose half is round too. */
export function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 3, 4, 6, 8, 10].find((each) => each * magnitude >= value * (1 - 1e-9));
}

export function roundUpSeconds(seconds) {
  const unit = seconds > 172800 ? 86400 : seconds > 3600 ? 3600 : seconds > 60 ? 60 : 1;
  return roundUp(seconds / unit) * unit;
}

export class Chart {
  #points = [];
  #pointed = null;

  /** `scale` gives the top of the axis for the greatest value; `gap` is what a null means. */
  constructor({ title, tone, shape, format, scale, unit = "", gap = "none" }) {
    Object.assign(this, { title, shape, format, scale, unit, gap });
    this.headline = h("div.headline");
    this.tip = h("div.tip", { role: "status" });
    this.canvas = svg("svg", { height: HEIGHT, role: "img" });
    this.plot = h("div.plot", {
      tabindex: 0,
      role: "group",
      "aria-label": `${title}. The arrow keys read each value.`,
      onpointermove: (event) => this.#point(this.#indexAt(event.clientX)),
      onpointerleave: () => this.#point(null),
      onblur: () => this.#point(null),
      onkeydown: (event) => this.#step(event),
    }, this.canvas, this.tip);
    this.element = h(`section.card.chart.${tone}`, h("header", h("h2", title), this.headline), this.plot);
    new ResizeObserver(() => this.#draw()).observe(this.plot);
  }

  /** `points` are `{ at, value }`, evenly spaced. `blank` is said if there is nothing to draw. */
  update(points, [figure, caption], blank) {
    this.#points = points;
    this.blank = blank;
    show(this.headline, figure !== NONE && [h("strong", figure), " ", caption]);
    this.#draw();
  }

  get #slot() {
    return (this.plot.clientWidth - LEFT) / this.#points.length;
  }

  #x = (index) => LEFT + (index + 0.5) * this.#slot;
  #within = (index) => Math.max(0, Math.min(this.#points.length - 1, index));
  #indexAt = (x) => this.#within(Math.floor((x - this.plot.getBoundingClientRect().left - LEFT) / this.#slot));

  #draw() {
    if (!this.#points.length || this.#slot <= 0) return;
    const width = this.plot.clientWidth, floor = HEIGHT - BOTTOM;
    const peak = Math.max(0, ...this.#points.map(({ value }) => value ?? 0));
    const top = peak ? this.scale(peak) : 1;
    const y = (value) => floor - (value / top) * (floor - TOP);
    const levels = (peak ? [0, top / 2, top] : [0]).map((value) => [
      svg("line.level", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
      peak > 0 && svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, this.format(value)),
    ]);
    this.cursor = svg("line.cursor", { y1: TOP, y2: floor });
    this.canvas.ariaLabel = peak ? `${this.title}: at most ${this.format(peak)} ${this.unit}` : this.blank;
    show(this.canvas, levels, this.#ticks(width), this.cursor,
      peak === 0 ? svg("text.blank", { x: (width + LEFT) / 2, y: floor / 2, "text-anchor": "middle" }, this.blank)
        : this.shape === "bars" ? this.#bars(y, floor) : this.#areas(y, floor));
    this.#point(this.#pointed);
  }

  #bars(y, floor) {
    const width = Math.max(this.#slot * 0.72, 1);
    return this.#points.map(({ value }, index) => {
      const height = Math.max(floor - y(value), 1.5);
      return value > 0 && svg("rect.mark", { x: this.#x(index) - width / 2, y: floor - height, width, height, rx: 1 });
    });
  }

  #areas(y, floor) {
    const runs = [[]];
    this.#points.forEach(({ value }, index) => (value === null ? runs.push([]) : runs.at(-1).push([this.#x(index), y(value)])));
    return runs.filter((run) => run.length).map((run) => run.length === 1
      ? svg("circle.mark", { cx: run[0][0], cy: run[0][1], r: 2 })
      : [svg("polygon.area", { points: [[run[0][0], floor], ...run, [run.at(-1)[0], floor]].join(" ") }),
        svg("polyline.line", { points: run.join(" ") })]);
  }

  #ticks(width) {
    const [first, second] = this.#points.map(({ at }) => new Date(at) / 60000);
    const perMinute = this.#slot / (second - first);
    const every = TICK_MINUTES.find((minutes) => minutes * perMinute >= 64) ?? TICK_MINUTES.at(-1);
    const offset = new Date().getTimezoneOffset();
    const ticks = [];
    for (let minute = Math.ceil((first - offset) / every) * every + offset; ; minute += every) {
      const x = LEFT + (minute - first) * perMinute;
      if (x > width - 18) return ticks;
      ticks.push(svg("text", { x, y: HEIGHT - 4, "text-anchor": "middle" }, (every < 1440 ? clock : day)(minute * 60000)));
    }
  }

  #step(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!move) return;
    event.preventDefault();
    this.#point(this.#within((this.#pointed ?? this.#points.length) + move));
  }

  #point(index) {
    const point = this.#points[(this.#pointed = index)];
    this.plot.classList.toggle("pointed", Boolean(point));
    if (!point) return show(this.tip);
    const x = this.#x(index), reading = point.value === null ? this.gap : `${this.format(point.value)} ${this.unit}`;
    for (const end of ["x1", "x2"]) this.cursor.setAttribute(end, x);
    show(this.tip, h("strong", reading), " ", h("span", dayAndTime(point.at)));
    this.tip.style.left = `${x > this.plot.clientWidth / 2 ? x - this.tip.offsetWidth - 10 : x + 10}px`;
  }
}
