"""nextact surprises"""

from pathlib import Path

from nextact import models
from nextact.cli.options import InputOptions, ReadOptions
from nextact.cli.output import OutputPath, note, print_json, print_text
from nextact.explain.ranking import SHOWN, check_table, rank_surprises
from nextact.explain.surprise import FLAG_BELOW
from nextact.forecasts.forecast import check_count


def run(
    model: Path,
    data: list[Path],
    /,
    *,
    top: int | None = None,
    flag_below: float = FLAG_BELOW,
    output: OutputPath | None = None,
    json: bool = False,
    reading: ReadOptions = ReadOptions(),
    inputs: InputOptions = InputOptions(),
) -> None:
    """Rank episodes and steps by how unusual they are: in order, length, pause and hour.

    Args:
        model: A file from `nextact fit`, best fitted on other episodes than these.
        data: Files or folders of labels.
        top: How many episodes and steps to print. By default 10 of each, or all with --json.
        flag_below: Flag what is rarer than this share of ordinary episodes or steps.
        output: Also write every episode and step to this .csv file.
        json: Print one JSON object.
    """
    if top is not None:
        check_count(top, "--top")
    if output:
        check_table(output)
    forecaster = models.load(model)
    episodes = reading.read(data, forecaster.schema.context)
    if inputs.given:
        episodes = inputs.attach(episodes, forecaster.schema, fps=reading.fps)
    ranking = rank_surprises(forecaster, episodes, flag_below)
    # The file comes first, since a closed pipe ends the command.
    if output:
        ranking.save(output)
        note(f"Wrote {output}.")
    if json:
        print_json(ranking.to_dict(top))
    else:
        print_text(ranking.render(top or SHOWN))
