"""`nextact score`"""

from pathlib import Path
from typing import Literal

from nextact.cli.bench import BenchmarkFlags
from nextact.cli.output import print_result
from nextact.cli.scoring import OutputOptions
from nextact.errors import InputError


def run(
    dataset: str,
    predictions: list[Path],
    /,
    *,
    options: BenchmarkFlags = BenchmarkFlags(),
    sample: int | Literal["auto"] = "auto",
    seed: int = 0,
    favour_rare: bool = False,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Score anyone's predictions on a benchmark.

    Give the same options as to the `nextact bench --write-queries` that wrote the queries.
    `--inputs` also says what the predictions were made from, where their header does not.

    Args:
        dataset: A name from `nextact list benchmarks`.
        predictions: A JSON Lines file with one answer a query, or a challenge's .json file.
            Give several to compare the first with the others, by paired intervals.
        sample: The size of the sample of queries that was written.
        seed: The seed of that sample and of the bootstrap.
        favour_rare: For mean recall, rank the probabilities as bench ranks a model's.
    """
    from nextact.evaluation.submissions import is_challenge_file, score_submission
    from nextact.evaluation.submissions.challenge import ONE_A_LINE

    if challenge := next((path for path in predictions if is_challenge_file(dataset, path)), None):
        if len(predictions) > 1:
            raise InputError(f"{challenge} is scored alone, by its challenge's rules. {ONE_A_LINE}")
        chosen = options != BenchmarkFlags(data=options.data) or sample not in (0, "auto")
        if chosen or favour_rare or output.output or output.format not in ("text", "json"):
            raise InputError(
                f"{challenge} is scored whole, by its challenge's rules, and takes only --data "
                f"and --json. {ONE_A_LINE}"
            )
        scored = score_submission(dataset, challenge, options.data)
        print_result(scored, as_json=output.json or output.format == "json")
        return

    from nextact.evaluation.benchmarks import prepare
    from nextact.evaluation.prediction_files import read_header
    from nextact.evaluation.query_files import score_predictions

    output.check()
    # The inputs bear on the queries, and a file that bench wrote says which those were.
    asked, stated = dict(vars(options)), (read_header(path).query_inputs for path in predictions)
    asked["inputs"] = asked["inputs"] or next(filter(None, stated), None)
    setup = prepare(dataset, read_features=False, **asked)
    result = score_predictions(
        predictions, setup.protocols[0], setup.folds, title=setup.title, inputs=options.inputs,
        sample=setup.sample_size(sample), seed=seed, favour_rare=favour_rare,
    )  # fmt: skip
    output.write(setup.among_published(result))
