// The procedure as an arc diagram: steps forward bend to the right, and steps back to the left.

/** Half an ellipse from one row to another, or a small loop from a row to itself. */
function arc({ from, to }, rows) {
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

function drawProcedure(plot, { actions, links }) {
  const arcs = links.map((link) => {
    const { x, y } = arc(link, actions.length);
    const [color, symbol] =
      link.to > link.from ? [colours.accent, "triangle-down"] : [colours.against, "triangle-up"];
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
      hovertext:
        `${plain(actions[link.from], 30)} → ${plain(actions[link.to], 30)}<br>` +
        `${percent(link.probability)} expected; came in ${link.came} of ${link.of}`,
    };
  });
  const { yaxis } = rowsOf(actions, plot, 0.36);
  const dots = {
    x: actions.map(() => 0),
    y: yaxis.tickvals,
    mode: "markers",
    marker: { size: 10, color: colours.ink, line: { color: colours.card, width: 2 } },
    hovertext: actions.map((action) => plain(action)),
  };
  const height = Math.max(30 * actions.length + 16, 200);
  draw(plot, [...arcs, dots], { xaxis: { visible: false }, yaxis, height });
}

function procedures(section, graphs) {
  const options = graphs.map(({ name }) => element("option", {}, name));
  const choice = element("select", { ariaLabel: "Goal", hidden: graphs.length < 2 }, ...options);
  const caption =
    "What the model expects after each action, in their usual order. Arcs on the right go " +
    "forward, those on the left go back, and thicker is likelier.";
  const below = element("div");
  const plot = chartIn(section, caption, below);
  plot.before(choice);
  const show = () => {
    const graph = graphs[choice.selectedIndex];
    const rows = graph.links.map(({ from, to, probability, came, of }) => [
      graph.actions[from],
      graph.actions[to],
      percent(probability),
      `${came} of ${of}`,
    ]);
    below.replaceChildren(
      graph.leftOut ? note(`Left out: ${count(graph.leftOut, "rarer or unlinked action")}.`) : "",
      numbers(["after", "next", "expected", "came"], rows),
    );
    drawProcedure(plot, graph);
  };
  choice.onchange = show;
  return show;
}
