// The procedure as an arc diagram: steps forward bend to the right, and steps back to the left.

/** Half an ellipse from one row to another, or a small loop from a row to itself. */
function arc(from, to, rows) {
  const turns = Array.from({ length: 25 }, (_, point) => (Math.PI * point) / 24);
  if (from === to) {
    const x = turns.map((turn) => -0.07 * (1 - Math.cos(2 * turn)));
    return { x, y: turns.map((turn) => from + 0.3 * Math.sin(2 * turn)) };
  }
  const reach = Math.sign(to - from) * (Math.abs(to - from) / rows) ** 0.6;
  return {
    x: turns.map((turn) => reach * Math.sin(turn)),
    y: turns.map((turn) => (from + to) / 2 + ((from - to) / 2) * Math.cos(turn)),
  };
}

const linkText = ({ from, to, probability, came, of }) =>
  wrapped(`${from} → ${to}: ${percent(probability)} expected; came in ${came} of ${of}`);

function drawProcedure(plot, { actions, links }) {
  const pixels = Math.max(184 / actions.length, 30);
  const { yaxis, middles, left, height } = rowsOf(actions, plot, pixels, 0.42);
  const drawn = links.filter((link) => link.drawn);
  const arcs = drawn.map((link) => {
    const [from, to] = [link.from, link.to].map((action) => middles[actions.indexOf(action)]);
    const { x, y } = arc(from, to, height / pixels);
    const [color, symbol] =
      to > from ? [colours.accent, "triangle-down"] : [colours.against, "triangle-up"];
    const width = 0.75 + link.probability / 28;
    // One arrowhead, at the middle.
    const size = x.map((_, point) => (point === 12 ? 6 + 2 * width : 0));
    return {
      x,
      y,
      mode: "lines+markers",
      line: { color, width },
      marker: { color, size, symbol, opacity: 1, line: { width: 0 } },
      opacity: 0.45 + link.probability / 200,
      hovertext: linkText(link),
    };
  });
  const dots = {
    x: actions.map(() => 0),
    y: middles,
    mode: "markers",
    marker: { size: 10, color: colours.ink, line: { color: colours.card, width: 2 } },
    hovertext: actions.map((action) => wrapped(action)),
  };
  const margin = { l: left, r: 4, t: 8, b: 8 };
  draw(plot, [...arcs, dots], { xaxis: { visible: false }, yaxis, margin, height: height + 16 });
}

function omissions({ links, leftOut, unlisted }) {
  const undrawn = links.filter(({ drawn }) => !drawn).length;
  return [
    leftOut.length ? `Actions not drawn: ${leftOut.join(", ")}.` : "",
    undrawn ? `The numbers hold ${count(undrawn, "more link")}, marked “not drawn”.` : "",
    unlisted ? `What follows ${count(unlisted, "rarer action")} is not listed.` : "",
  ].join(" ");
}

function procedures(section, graphs) {
  const options = graphs.map(({ name }) => element("option", {}, name));
  const properties = { ariaLabel: "Goal", autocomplete: "off", hidden: graphs.length < 2 };
  const choice = element("select", properties, ...options);
  const caption =
    "What the model expects after each action, if anything follows, in their usual order. " +
    "Arcs on the right go forward, those on the left go back, and thicker is likelier.";
  const below = element("div");
  const plot = chartIn(section, caption, below);
  plot.before(choice);
  const chosen = () => graphs[choice.selectedIndex];
  const list = () => {
    const rows = chosen().links.map(({ from, to, probability, came, of, drawn }) => [
      from,
      to,
      percent(probability),
      `${came} of ${of}`,
      drawn ? "" : "not drawn",
    ]);
    const header = ["after", "next", "expected", "came, of the times asked", ""];
    below.replaceChildren(note(omissions(chosen())), numbers(header, rows));
  };
  const show = () => {
    plot.hidden = !chosen().actions.length;
    if (!plot.hidden) drawProcedure(plot, chosen());
  };
  choice.onchange = () => {
    list();
    show();
  };
  list();
  return show;
}
