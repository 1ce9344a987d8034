"""A stream's description and mask."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact import Dataset, Episode, InputError, Past, Stream
from nextact.timeline import EncoderSpec, StreamDescription
from nextact.timeline.digest import episode_digest

DINO = EncoderSpec("facebook/dinov2-small", "4edd196e9fe4", 1, 4.0)
DINO_LINE = "facebook/dinov2-small (weights 4edd196e9fe4, preprocessing 1, 4 Hz)"
HANDS = StreamDescription("keypoints", row_shape=(2, 3), columns=("x", "y", "z"), encoder=DINO)

# The lines that 0.1.0 kept in model files, each with its hash of `episode(line)`.
RELEASED = [
    (None, StreamDescription(), "612f86575321"),
    ("i3d", StreamDescription(encoder="i3d"), "2d554fa26afc"),
    ("features, seeing 0 rows ahead", StreamDescription(lookahead=0), "d6cc73c96c5e"),
    (
        'the columns ["ax", "°C"]',
        StreamDescription("sensors", columns=("ax", "°C")),
        "38c2361ce0f3",
    ),
    (
        'the columns ["a", "b"], seeing 3 rows ahead',
        StreamDescription("sensors", columns=("a", "b"), lookahead=3),
        "2275509e7da0",
    ),
    (DINO_LINE, StreamDescription("video", encoder=DINO), "b3a8b08db3ca"),
    (
        f"{DINO_LINE}, seeing 2 rows ahead",
        StreamDescription("video", lookahead=2, encoder=DINO),
        "41c64bf865db",
    ),
]


def episode(description, values=((1.0, 2.0), (3.0, 4.0))):
    return Episode("a", [("wash", 0, 2)], streams={"s": Stream([1, 2], values, description)})


def hands():
    points = np.arange(24.0).reshape(4, 2, 3)
    points[2, 1] = np.nan
    return Stream.at_rate(points, 1, description=HANDS, mask=np.isfinite(points))


@pytest.mark.parametrize(("line", "description", "digest"), RELEASED)
def test_a_released_line_gives_its_description_and_the_same_hash(line, description, digest):
    assert StreamDescription.parse(line) == description
    assert episode(description).streams["s"].encoder == line
    assert episode_digest(episode(description)).hex()[:12] == digest


names = st.text(min_size=1)
encoders = st.builds(EncoderSpec, names, st.just("f00d"), st.integers(1, 9), st.floats(1e-9, 240))
descriptions = st.one_of(
    st.builds(StreamDescription, st.just("video"), encoder=encoders),
    st.builds(StreamDescription, st.just("sensors"), columns=st.lists(names, min_size=1)),
    st.just(StreamDescription(encoder="i3d")),
)


@given(descriptions, st.none() | st.integers(0, 10**9 - 1))
def test_what_the_readers_describe_survives_being_written_in_a_line(description, lookahead):
    description = replace(description, lookahead=lookahead)
    assert StreamDescription.parse(str(description)) == description


@pytest.mark.parametrize("line", ['the columns ["a"', "x (weights f, preprocessing 1, e Hz)"])
def test_a_line_that_only_resembles_a_description_names_an_encoder(line):
    assert StreamDescription.parse(line) == StreamDescription(encoder=line)


@pytest.mark.parametrize(
    ("cut", "rows"),
    [
        (lambda stream: stream[1:], [1, 2, 3]),
        (lambda stream: stream[::2], [0, 2]),
        (lambda stream: stream.until(3), [0, 1, 2]),
        (lambda stream: stream.replace(times=stream.times + 5), [0, 1, 2, 3]),
        (lambda stream: Episode("a", None, streams={"s": stream}).until(3).streams["s"], [0, 1, 2]),
        (lambda stream: pickle.loads(pickle.dumps(stream)), [0, 1, 2, 3]),
    ],
)
def test_every_cut_and_copy_keeps_the_mask_and_the_description(cut, rows):
    mask = np.ones((4, 6), bool)
    mask[2, 3:] = False
    stream = cut(hands())
    assert stream.description == HANDS
    np.testing.assert_array_equal(stream.mask, mask[rows])
    np.testing.assert_array_equal(stream.values, (np.arange(24).reshape(4, 6) * mask)[rows])


def test_a_mask_that_is_reused_still_agrees_with_the_values():
    mask = np.array([True, False])
    stream = Stream([1, 2], [5, 6], mask=mask)
    mask[:] = True
    assert (stream.mask.tolist(), stream.values.tolist()) == ([[True], [False]], [[5], [0]])


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 2, 3), {}, "one row of values for each time"),
        ((1, 3, 2), {"description": HANDS}, "one row of values for each time"),
        ((1, 5), {"description": HANDS}, "Rows of 5 values do not fit"),
        ((1, 3), {"description": StreamDescription(columns=["x"])}, "Rows of 3 values do not fit"),
        ((1, 3), {"mask": [True]}, "A mask of shape"),
    ],
)
def test_arguments_that_do_not_fit_each_other_are_refused(shape, options, message):
    with pytest.raises(InputError, match=message):
        Stream([1], np.ones(shape), **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder": replace(DINO, weights="f00d")}, "weights f00d"),
        ({"encoder": replace(DINO, preprocessing=2)}, "preprocessing 2"),
        ({"encoder": replace(DINO, rate=2)}, "2 Hz"),
        ({"lookahead": 1}, "seeing 1 rows ahead"),
        ({"kind": "boxes"}, "'boxes'"),
        ({"row_shape": (1, 2, 3)}, r"\(1, 2, 3\)"),
        ({"columns": ("z", "y", "x")}, "'z', 'y', 'x'"),
    ],
)
def test_a_saved_model_refuses_a_stream_that_differs_in_any_way(tmp_path, change, message):
    data = Dataset([Episode("a", [("wash", 0, 2), ("cut", 2, 4)], streams={"s": hands()})])
    nextact.fit(data, "prior").save(tmp_path / "model.nextact")
    schema = nextact.load(tmp_path / "model.nextact").schema
    assert schema.streams["s"].description == HANDS
    schema.check(Past(4, None, {"s": hands().replace(description=None)}))
    other = hands().replace(description=replace(HANDS, **change))
    with pytest.raises(InputError, match=f"'s' comes from .*{message}.*, but"):
        schema.check(Past(4, None, {"s": other}))


def test_a_checkpoints_hash_covers_what_the_line_leaves_out():
    one, other = (episode(StreamDescription(kind, encoder="x")) for kind in ("boxes", "audio"))
    assert episode_digest(one, every_row=True) != episode_digest(other, every_row=True)


@pytest.mark.parametrize("place", range(3))
def test_a_stream_without_a_description_hides_no_difference_between_the_others(place):
    def dataset(*encoders):
        streams = [Stream([1], [1], e) for e in (*encoders[:place], None, *encoders[place:])]
        return Dataset(
            Episode(str(n), [("wash", 0, 1)], streams={"s": s}) for n, s in enumerate(streams)
        )

    assert dataset("one", "one").schema.streams["s"].description.encoder == "one"
    with pytest.raises(InputError, match="comes from another, but one is expected"):
        _ = dataset("one", "another").schema
