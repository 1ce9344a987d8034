// Each chart fills its section once, and returns the function that draws it.

const percentAxis = (title) => ({ ticksuffix: "%", title: { text: title } });

function waits(section, { question, groups }) {
  const labels = groups.map(({ times, median }) =>
    times ? `it started after ${times}` : `all forecasts, typically ${median} before the start`,
  );
  const right = groups.map(({ accuracy }) => accuracy);
  const rows = groups.map(({ times, median, accuracy, top5, forecasts }) => [
    times ?? "all",
    median,
    percent(accuracy),
    percent(top5),
    `${forecasts}`,
  ]);
  const header = ["started after", "median", "right", "within five guesses", "forecasts"];
  const caption = `The headline's question: ${question}. “All” is the mean over the folds.`;
  const plot = chartIn(section, caption, numbers(header, rows));
  const xaxis = { ...percentAxis("right"), range: [0, 103], dtick: 20 };
  return () => labelledBars(plot, labels, right, right.map(percent), { xaxis }, 56);
}

function leadTimes(section, { title, question, leads, lines, intervals }) {
  const shown = (value) => (value === null ? "-" : percent(value));
  const rows = lines.map(({ model, accuracy }) => [model, ...accuracy.map(shown)]);
  const banded = intervals.some(Boolean);
  const bounds = intervals.map((ends) => ends?.map(Math.round).join(" to ") ?? "-");
  if (banded) rows.splice(1, 0, ["its 95% interval", ...bounds]);
  const caption =
    `${report.waits ? "Another question than the headline's. " : ""}${question}` +
    (banded ? " The band is the 95% interval." : "");
  section.querySelector("h2").textContent = `${title}, by lead time`;
  const plot = chartIn(section, caption, numbers(["model", ...leads], rows));
  const x = leads.map((_, place) => place);
  const edge = (side) => x.map((place) => intervals[place]?.[side] ?? lines[0].accuracy[place]);
  const dashes = ["solid", "dash", "dot", "dashdot", "longdash"];
  const symbols = ["circle", "square", "diamond", "triangle-up", "cross"];
  return () => {
    const band = {
      x: [...x, ...x.toReversed()],
      y: [...edge(0), ...edge(1).toReversed()],
      mode: "none",
      fill: "toself",
      fillcolor: colours.wash,
      opacity: 0.6,
      showlegend: false,
    };
    const traces = lines.map(({ model, baseline, accuracy }, place) => ({
      x,
      y: accuracy,
      name: wrapped(model, 200),
      mode: "lines+markers",
      line: {
        color: place ? colours[baseline ? "muted" : "rival"] : colours.accent,
        width: place ? 1.5 : 3,
        dash: dashes[place % dashes.length],
      },
      marker: { symbol: symbols[place % symbols.length], size: 7 },
      hovertext: accuracy.map((value, at) => wrapped(`${model}, ${leads[at]} ahead: ${shown(value)}`)),
    }));
    draw(plot, [band, ...traces], {
      xaxis: { tickvals: x, ticktext: leads, title: { text: "lead time" }, showgrid: false },
      yaxis: { ...percentAxis("right"), rangemode: "tozero" },
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    });
  };
}

function calibration(section, { said, right, forecasts }) {
  const rows = said.map((value, bin) => [percent(value), percent(right[bin]), `${forecasts[bin]}`]);
  const caption =
    "Calibration of the likeliest next action. Points below the diagonal are overconfident, " +
    "and larger points hold more forecasts.";
  const plot = chartIn(section, caption, numbers(["said", "was right", "forecasts"], rows));
  const size = forecasts.map((number) => 6 + 18 * Math.sqrt(number / Math.max(...forecasts)));
  return () => {
    const diagonal = { x: [0, 100], y: [0, 100], mode: "lines" };
    const points = {
      x: said,
      y: right,
      mode: "markers",
      marker: { size, color: colours.accent, opacity: 0.9, line: { color: colours.card } },
      cliponaxis: false,
      hovertext: rows.map(([s, r, n]) => wrapped(`said ${s}, right in ${r} of ${n} forecasts`)),
    };
    draw(plot, [{ ...diagonal, line: { color: colours.past, dash: "dash", width: 1.5 } }, points], {
      xaxis: { ...percentAxis("how sure it was"), range: [-3, 104] },
      yaxis: { ...percentAxis("right"), range: [-4, 105] },
    });
  };
}

/** Horizontal bars, each under its label so that long names fit a narrow screen. */
function labelledBars(plot, labels, values, texts, { xaxis, ...layout }, pixels = 36) {
  const room = (row) => plot.clientWidth - 40 - 1.15 * widthOf(texts[row]);
  const lines = labels.map((label, row) => linesOf(label, room(row)));
  // The axis counts pixels, from the top.
  let bottom = 0;
  const y = lines.map(({ length }) => (bottom += pixels + (length - 1) * LINE_HEIGHT) - 8);
  const bars = { type: "bar", orientation: "h", x: values, y, width: 10 };
  const annotations = lines.map((label, row) => ({
    text: `${label.map(plain).join("<br>")}  <b>${texts[row]}</b>`,
    x: 0,
    y: y[row] - 5,
    xanchor: "left",
    yanchor: "bottom",
    align: "left",
    showarrow: false,
    font: { color: colours.ink },
  }));
  const hovertext = labels.map((label, row) => wrapped(`${label}: ${texts[row]}`));
  draw(plot, [{ ...bars, marker: { color: colours.accent }, hovertext }], {
    xaxis: { rangemode: "tozero", showgrid: false, automargin: false, ...xaxis },
    yaxis: { visible: false, range: [bottom + 4, 0] },
    margin: { l: 12, r: 16, t: 0, b: 44 },
    height: bottom + 48,
    annotations,
    ...layout,
  });
}

function coverage(section, groups) {
  const verbs = { start: "starts in", duration: "lasts" };
  const labels = groups.map(({ what, times }) => `said it ${verbs[what]} ${times}`);
  const held = groups.map((group) => group.held);
  const rows = groups.map((group, row) => [labels[row], percent(group.held), `${group.forecasts}`]);
  const caption =
    "How often the next action's 80% interval held the true time. " +
    "A bar short of the line is overconfident.";
  const plot = chartIn(section, caption, numbers(["", "held", "forecasts"], rows));
  const target = { type: "line", x0: 80, x1: 80, yref: "paper", y0: 0, y1: 1 };
  return () => {
    const xaxis = { ...percentAxis("held"), range: [0, 103], dtick: 20 };
    const shapes = [{ ...target, line: { color: colours.ink, dash: "dash", width: 1.5 } }];
    labelledBars(plot, labels, held, held.map(percent), { xaxis, shapes }, 42);
  };
}

function confusions(section, pairs) {
  const rows = pairs.map(({ came, said, times, of }) => [came, said, `${times} of ${of}`]);
  const caption = "What came next, what the model said instead, and in how many of the cases.";
  const plot = chartIn(section, caption, numbers(["came", "said", "cases"], rows));
  const labels = pairs.map(({ came, said }) => `${came}, but said ${said}`);
  const [times, texts] = [pairs.map((pair) => pair.times), rows.map((row) => row[2])];
  const xaxis = { title: { text: "forecasts" }, dtick: times[0] < 6 ? 1 : undefined };
  return () => labelledBars(plot, labels, times, texts, { xaxis });
}

function influence(section, { labels, sizes, pasts }) {
  const points = sizes.map((size) => 100 * size);
  const rows = labels.map((label, row) => [label, points[row].toFixed(1)]);
  const caption =
    "How far each part of the past moves the likeliest answer, either way: " +
    `the mean over ${count(pasts, "moment")} of the viewer's episodes.`;
  const plot = chartIn(section, caption, numbers(["", "points"], rows));
  const [texts, xaxis] = [rows.map((row) => row[1]), { title: { text: "points of probability" } }];
  return () => labelledBars(plot, labels, points, texts, { xaxis });
}

/** A summary over titled lists, which need no drawing. */
function findings(section, { summary, lists }) {
  const item = ({ name, remark, detail }) =>
    element("li", {}, element("b", {}, name), " ", element("small", {}, remark), note(detail));
  const columns = lists.map(([title, items]) =>
    element("div", {}, element("h3", {}, title), element("ul", {}, ...items.map(item))),
  );
  section.append(note(summary), element("div", { className: "findings" }, ...columns));
  section.hidden = false;
}
