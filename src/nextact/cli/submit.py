"""`nextact submit`"""

from functools import partial
from pathlib import Path

from nextact.cli.options import InputOptions, SetOption, parse_settings
from nextact.cli.output import OutputPath, print_json, print_result
from nextact.errors import InputError
from nextact.evaluation import submissions
from nextact.evaluation.submissions.challenge import VALIDATION, Predictions
from nextact.evaluation.submissions.files import challenge_of
from nextact.models import DEFAULT_MODEL, load
from nextact.utils.files import check_writable


def run(
    dataset: str,
    file: Path | None = None,
    *,
    output: OutputPath | None = None,
    predictions: Path | None = None,
    favour_rare: bool = False,
    model: str | None = None,
    settings: SetOption = (),
    split: str | None = None,
    sls: tuple[int, int, int] | None = None,
    stream: tuple[str, ...] = (),
    inputs: InputOptions = InputOptions(),
    data: Path | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Check a challenge file, or write one with -o. It is scored if its labels are open.

    Nothing is uploaded.

    Args:
        dataset: ek55, ek100 or ego4d.
        file: A challenge file to check.
        output: The challenge file to write.
        predictions: Write it from the .jsonl file that nextact score takes, or from an .npz file.
        favour_rare: For ek100's mean recall, rank that .jsonl file as a model is ranked.
        model: Write it from a saved model, or from one fitted on the training split: a name, or
            package.module:Class.
        settings: key=value for the model's constructor.
        split: val, test, or for ek55 s1 or s2. By default the one that the ids are of, or val.
        sls: EK100's levels of supervision: pretraining, training labels and training data.
        stream: The published features to forecast from, such as rgb, in the dataset's folder.
        data: The dataset's folder.
        seed: The model's seed.
        json: Print one JSON object, which lists every wrong id.
    """

    def from_model(split: str) -> Predictions:
        challenge_of(dataset, data).header(split, sls)  # Refuses a missing --sls before the fit.
        saved = load(model) if model and Path(model).is_file() else None
        attach = partial(inputs.attach, schema=saved.schema if saved else None)
        return submissions.predict_submission(
            dataset,
            saved or model or DEFAULT_MODEL,
            data,
            split=split,
            streams=stream,
            attach=attach if inputs.given else None,
            seed=seed,
            **parse_settings(settings),
        )

    modelled = bool(model or settings or stream or inputs.given)
    try:
        if file and not (output or predictions or modelled):
            result = submissions.check_submission(dataset, file, data, split=split)
        elif output and not file and not (predictions and modelled):
            check_writable(output)
            rows = predictions or from_model(split or VALIDATION)
            result = submissions.write_submission(
                dataset,
                output,
                rows,
                data,
                split=split,
                sls=sls,
                favour_rare=favour_rare and predictions is not None,
            )
        else:
            raise InputError("Give a file to check, or -o with either --predictions or --model.")
    except submissions.WrongIdsError as error:
        if json:
            print_json(error.ids)
        raise
    print_result(result, as_json=json)
