"""nextact evaluate"""

from pathlib import Path

from nextact.cli.options import InputOptions, ReadOptions
from nextact.cli.scoring import OutputOptions, ScoringOptions


def run(
    data: list[Path],
    /,
    *,
    task: tuple[str, ...] = (),
    out: OutputOptions = OutputOptions(),
    scoring: ScoringOptions = ScoringOptions(),
    reading: ReadOptions = ReadOptions(),
    inputs: InputOptions = InputOptions(),
) -> None:
    """Cross-validate on your data, beside the baselines.

    Args:
        data: Files or folders of labels.
        task: Score only this task. Repeat it for several.
    """
    from nextact.evaluation.cross_validation import evaluate

    out.check()
    arguments = scoring.arguments()
    dataset = inputs.attach(reading.read(data), fps=reading.fps)
    out.write(evaluate(dataset, task=task or None, **arguments))
