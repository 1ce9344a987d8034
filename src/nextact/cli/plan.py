"""nextact plan"""

from pathlib import Path

from nextact import models
from nextact.cli.output import print_json, print_text
from nextact.errors import UnanswerableError
from nextact.utils.text import table_text


def run(
    model: Path,
    /,
    *,
    first: str,
    last: str,
    steps: int,
    goal: str | None = None,
    top: int = 5,
    json: bool = False,
) -> None:
    """List the likeliest ways from one action to another.

    Args:
        model: A file from `nextact fit`.
        first: The action that the plan starts with.
        last: The action that it ends with.
        steps: Its length, both ends included.
        goal: What the episode is for, if known.
        top: How many plans to list.
        json: Print one JSON object.
    """
    planner = models.load(model)
    if not isinstance(planner, models.Planner):
        raise UnanswerableError(f"{planner.name} does not plan. Fit the default model instead.")
    plans = planner.plan(first, last, steps, goal=goal, k=top)
    simulated = planner.schema.simulated
    if json:
        print_json({"plans": [plan._asdict() for plan in plans], "simulated": simulated})
        return
    if simulated:
        print_text("This model was fitted on simulated data.")
    rows = [[f"{p.probability:6.1%}", " > ".join(p.actions)] for p in plans]
    print_text(table_text(["Chance", "Plan"], rows))
