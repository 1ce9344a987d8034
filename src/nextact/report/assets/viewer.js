// The episode viewer: moving "now", and the answers beside the timeline.

const THUMB = 20;
const REASONS_SHOWN = 4;
const SECONDS_TO_PLAY = 20;

function meter(label, number, share, remark) {
  const bar = element("span", { className: "bar" });
  bar.style.setProperty("--share", `${100 * Math.abs(share)}%`);
  const words = element("span", {}, label, " ", remark ? element("small", {}, remark) : null);
  const className = share < 0 ? "meter against" : "meter";
  return element("div", { className }, words, element("b", {}, number), bar);
}

function showPanel(id, title, children) {
  byId(id).replaceChildren(...(children ? [element("h3", {}, title), ...children] : []));
}

/** The likeliest, and any others that have half a percent. */
const probabilityMeters = (ranked) =>
  ranked
    .filter(({ probability }, place) => !place || probability >= 0.005)
    .map(({ name, probability, when }) =>
      meter(name, percent(100 * probability), probability, when),
    );

function nextItems({ next, over, came }) {
  const truth = came ? `${came.names.join(" and ")}, after ${came.after}` : "nothing more";
  return [
    over >= 0.05 ? note(`Nothing more: ${percent(100 * over)}. Otherwise:`) : "",
    ...probabilityMeters(next),
    element("p", { className: "came" }, "What came: ", element("b", {}, truth)),
  ];
}

function reasonItems(episode, { now, claim, probability, baseline, parts }) {
  const points = (value) => `${value < 0 ? "−" : "+"}${Math.abs(100 * value).toFixed(0)}`;
  const shown = parts.filter(({ value }) => Math.abs(value) >= 0.005).slice(0, REASONS_SHOWN);
  const summary =
    `At ${clockText(episode, now)}, “${claim}” had ${percent(100 * probability)}, against ` +
    `${percent(100 * baseline)} from an empty past.${shown.length ? " In points:" : ""}`;
  return [note(summary), ...shown.map(({ label, value }) => meter(label, points(value), value))];
}

function showAnswers(episode, moment) {
  const trueGoal = episode.goal === null ? "" : note(`In truth: ${episode.goal}`);
  const reasons = episode.reasons.findLast(({ now }) => now <= moment.now);
  showPanel("next", "Next, with 80% interval", moment.next && nextItems(moment));
  showPanel("goal", "Goal", moment.goals && [...probabilityMeters(moment.goals), trueGoal]);
  showPanel("reasons", "Reasons", reasons && reasonItems(episode, reasons));
}

class Viewer {
  constructor(episodes) {
    [this.slider, this.plot, this.video] = ["now", "lanes", "clip"].map(byId);
    const choice = byId("episode");
    choice.append(...episodes.map(({ name }) => element("option", {}, name)));
    choice.onchange = () => this.open(episodes[choice.selectedIndex]);
    byId("play").onclick = () => (this.playing ? this.pause() : this.play());
    this.slider.oninput = () => this.dragTo(this.slider.valueAsNumber);
    this.slider.onkeydown = (event) => this.press(event);
    this.plot.onpointerdown = (event) => this.grab(event);
    this.open(episodes[0]);
  }

  open(episode) {
    this.pause();
    this.episode = episode;
    this.times = episode.moments.map(({ now }) => now);
    Object.assign(this.slider, { min: episode.start, max: episode.end });
    byId("about-episode").textContent = this.describe();
    byId("key-forecast").hidden = !episode.meaning;
    byId("key-forecast").lastChild.textContent = `chance of ${episode.meaning}`;
    this.loadClip();
    this.listSurprises();
    this.dragTo(episode.start + 0.3 * (episode.end - episode.start));
  }

  describe() {
    const { fold, whole, knewLength } = this.episode;
    const heldOut = count(report.heldOut, report.unit);
    return [
      `This page holds ${report.episodes.length} of ${heldOut}.`,
      `This one is from fold ${fold}${whole ? "" : ", and only a stretch of it is shown"}.`,
      report.inputs === "features"
        ? "The model saw its features, and none of the labels drawn here."
        : "",
      knewLength ? "The model was told how long it lasts." : "",
    ].join(" ");
  }

  loadClip() {
    const { clip } = this.episode;
    this.video.hidden = !clip;
    URL.revokeObjectURL(this.video.src);
    if (clip) {
      const bytes = Uint8Array.from(atob(clip.mp4), (letter) => letter.charCodeAt(0));
      this.video.src = URL.createObjectURL(new Blob([bytes], { type: "video/mp4" }));
    }
  }

  listSurprises() {
    const { truth, lanes } = this.episode;
    const items = truth
      .filter(({ remark }) => remark)
      .map(({ lane, start, probability, remark }) => {
        const before = this.times.findLast((time) => time < start) ?? start;
        const had = percent(100 * probability);
        const details = ` at ${clockText(this.episode, start)} had ${had}; ${remark}`;
        const onclick = () => this.dragTo(before);
        const button = element(
          "button",
          { type: "button", onclick },
          element("b", {}, lanes[lane]),
          details,
        );
        return element("li", {}, button);
      });
    showPanel("surprises", "Surprising steps", items.length ? [element("ul", {}, ...items)] : null);
  }

  /** Stops at the nearest moment that has a forecast. */
  dragTo(time) {
    const distances = this.times.map((now) => Math.abs(now - time));
    this.pause();
    this.show(distances.indexOf(Math.min(...distances)));
    const { clip, start } = this.episode;
    if (clip) this.video.currentTime = (this.times[this.place] - start) / clip.speed;
  }

  show(place) {
    this.place = place;
    const moment = this.episode.moments[place];
    const clock = clockText(this.episode, moment.now);
    const likeliest = moment.next?.[0];
    this.slider.value = moment.now;
    this.slider.ariaValueText = likeliest ? `${clock}. Next: ${likeliest.name}` : clock;
    byId("clock").textContent = `now ${clock}`;
    showAnswers(this.episode, moment);
    this.draw();
  }

  draw() {
    this.left = drawTimeline(this.plot, this.episode, this.episode.moments[this.place]);
    byId("clock").style.width = `${this.left - THUMB / 2}px`;
  }

  press(event) {
    const now = this.times[this.place];
    const starts = this.episode.truth.map(({ start }) => start);
    const targets = {
      ArrowRight: this.times[this.place + 1],
      ArrowUp: this.times[this.place + 1],
      ArrowLeft: this.times[this.place - 1],
      ArrowDown: this.times[this.place - 1],
      PageUp: starts.find((start) => start > now),
      PageDown: starts.findLast((start) => start < now),
    };
    if (!(event.key in targets) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.dragTo(targets[event.key] ?? now);
  }

  grab(event) {
    if (event.button) return;
    const follow = ({ clientX }) => {
      const box = this.plot.getBoundingClientRect();
      const share = (clientX - box.left - this.left) / (box.width - this.left - RIGHT_MARGIN);
      this.dragTo(this.episode.start + share * (this.episode.end - this.episode.start));
    };
    // This also keeps Plotly from starting a drag of its own.
    event.preventDefault();
    this.slider.focus({ preventScroll: true, focusVisible: false });
    this.plot.setPointerCapture(event.pointerId);
    this.plot.onpointermove = follow;
    this.plot.onlostpointercapture = () => (this.plot.onpointermove = null);
    // A finger may be about to scroll the page.
    if (event.pointerType !== "touch") follow(event);
  }

  /** The video sets the pace, if there is one. */
  play() {
    const { clip, start, end } = this.episode;
    if (this.place === this.times.length - 1) this.dragTo(start);
    const [from, began] = [this.times[this.place], performance.now()];
    const elapsed = () => (performance.now() - began) / 1000;
    const clock = clip
      ? () => start + this.video.currentTime * clip.speed
      : () => from + (elapsed() * (end - start)) / SECONDS_TO_PLAY;
    this.playing = setInterval(() => {
      const place = this.times.findLastIndex((time) => time <= clock());
      if (place > this.place) this.show(place);
      if (place === this.times.length - 1 || (clip && this.video.ended)) this.pause();
    }, 50);
    // A pause that comes before the video has started rejects this promise.
    if (clip) this.video.play().catch(() => {});
    byId("play").textContent = "Pause";
  }

  pause() {
    clearInterval(this.playing);
    this.playing = null;
    this.video.pause();
    byId("play").textContent = "Play";
  }
}
