"""Covariates mean the same in training and in a forecast, and take little memory."""

import tracemalloc

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode
from nextact.models.semimarkov.boosting.rules import holds
from nextact.models.semimarkov.boosting.trees import Splits
from nextact.models.semimarkov.context.encoder import ContextEncoder
from nextact.models.semimarkov.context.present import Steps, others
from nextact.models.semimarkov.covariates import Covariates
from nextact.timeline import Segments, Stream, Vocabulary
from nextact.timeline.description import StreamDescription


def random_covariates(rows):
    random = np.random.default_rng(0)
    size = np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows))
    action, hour = random.integers(100, size=rows), random.uniform(0, 24, rows)
    return Covariates(action=action, hour=hour, size=size)


def test_splits_say_where_each_condition_holds_and_each_column_is_known():
    covariates, rows = random_covariates(40_000), np.arange(5, 40_000, 7)
    splits = Splits(covariates, list(covariates), ["action"])
    met = splits.met(rows)
    for number, (column, *bounds) in enumerate(splits.conditions):
        values = covariates[column][rows].astype(np.float32)
        expected = holds(values, *np.float32(bounds))
        assert (met[:, number] == expected).all()
        assert (splits.meets(number, rows) == expected).all()
        assert (met[:, splits.known[number]] == ~np.isnan(values)).all()


def test_the_splits_of_a_long_log_take_less_than_a_byte_for_each_row_and_condition():
    covariates = random_covariates(300_000)
    tracemalloc.start()
    splits = Splits(covariates, list(covariates), ["action"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000 * len(splits.conditions)


@pytest.mark.parametrize("now", [1.0, 5.0, 6.5, 8.5, 30.0])
def test_what_other_subjects_do_later_changes_nothing(now):
    actions, encoder = Vocabulary(("a", "b")), ContextEncoder(("ann", "bob"), {})
    whole = {
        "ann": Segments([("a", 5, 20), ("b", 6, 7), ("b", 7, 8), ("a", 8, 9), ("b", 8.2, 9)]),
        "bob": Segments([("b", 6, 7)]),
    }
    cut = {subject: segments.until(now).recent(3) for subject, segments in whole.items()}
    in_training, in_forecast = (
        others(Steps.of(people, actions, encoder), np.zeros(1), np.array([now]))
        for people in (whole, cut)
    )
    np.testing.assert_equal(dict(in_forecast), dict(in_training))


def tracked_people(names):
    """The first two take 1 s over each step, and the others 4 s."""
    random, description = np.random.default_rng(0), StreamDescription("boxes")
    for name, seconds in zip(names, (1, 1, 4, 4), strict=True):
        edges = np.append(0, seconds * random.lognormal(0, 0.1, 30).cumsum())
        steps = zip(["walk", "stop"] * 15, edges, edges[1:], strict=False)
        boxes = Stream(edges, random.random((len(edges), 4)), description=description)
        yield Episode(f"take#{name}", steps, subject=name, streams={"boxes": boxes})


@pytest.mark.slow
@pytest.mark.parametrize(("names", "are_people"), [("1234", False), ("ABCD", True)])
def test_a_trackers_number_is_no_one_in_another_video(names, are_people):
    model = nextact.fit(Dataset(tracked_people(names)))
    pasts = (nextact.Past(0.1, [("walk", 0, None)], subject=name) for name in names[::3])
    first, last = (model.forecast(past).next_action().duration.median for past in pasts)
    assert last / first == pytest.approx(4 if are_people else 1, rel=0.3)
    assert bool(model.schema.subjects) == ("subject" in model.context_used) == are_people
