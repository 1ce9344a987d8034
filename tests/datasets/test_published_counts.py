"""The real files give the counts that their authors and the field's loaders give."""

import csv
from collections import defaultdict
from functools import cache

import pytest

from nextact import datasets


@pytest.fixture(scope="module")
def source(real_data):
    return cache(
        lambda name, variant=None: datasets.source(name, real_data / name, variant=variant)
    )


def hidden_rows(reader, split):
    return sum(len(video.clips) for video in reader.hidden_videos(split).values())


def rows(reader, ids=None):
    return [clip for name in ids or reader.videos for clip in reader.videos[name].clips]


@pytest.mark.parametrize(
    ("name", "videos", "classes", "frames", "segments", "tested"),
    [
        ("breakfast", 1712, 48, 3_590_899, 11_656, [252, 451, 433, 576]),
        ("50salads", 50, 19, 577_595, 999, [10] * 5),
    ],
)
def test_framewise(source, name, videos, classes, frames, segments, tested):
    reader = source(name)
    assert (len(reader.data), len(reader.data.vocabulary)) == (videos, classes)
    assert sum(round(video.duration * reader.fps) for video in reader.data.values()) == frames
    assert sum(len(video.segments) for video in reader.data.values()) == segments
    assert [len(split.test) for split in reader.splits()] == tested
    for _, train, test in reader.splits():
        assert not {v.group for v in train.values()} & {v.group for v in test.values()}


def test_breakfast_goals_are_its_ten_dishes(source):
    data = source("breakfast").data
    assert len(data.schema.goals) == 10
    assert (data["P03_cam01_P03_cereals"].goal, data["P03_cam01_P03_cereals"].group) == (
        "cereals",
        "P03",
    )


def test_salads_actions_belong_to_ingredients(source):
    of = source("50salads").data.parts["ingredient"]
    assert of["peel_cucumber"] == of["place_cucumber_into_bowl"] == "cucumber"
    assert (of["add_oil"], of["mix_ingredients"], of["action_end"]) == ("dressing", "salad", "none")


@pytest.mark.parametrize(("name", "accuracy"), [("breakfast", 0.40), ("50salads", 0.67)])
def test_recognised_labels_cover_the_observed_part(source, name, accuracy):
    reader = source(name)
    split = reader.splits()[0]
    recognised = reader.recognised(split, 0.3)
    assert list(recognised) == list(split.test)
    for video in recognised.values():
        assert video.label_accuracy == accuracy
        assert video.segments.last_time == pytest.approx(
            0.3 * video.duration, abs=1.01 / reader.fps
        )


@pytest.mark.parametrize(
    ("name", "variant", "videos", "classes", "published", "sides"),
    [
        ("ek100", None, 633, 3806, 76_885, (67_217, 9668)),
        ("ek55", None, 272, 2513, 28_472, (23_493, 4979)),
        ("ek55", "ego-topo", 272, 2513, 28_472, (20_730, 7742)),
        ("egtea", "ego-topo", 86, 106, 10_321, (8273, 2048)),
        ("thumos14", None, 413, 21, 6365 + 188, None),
        ("multithumos", None, 413, 65, 38_690, None),
        ("charades", None, 9848, 157, 66_500, None),
        ("youcook2", None, 1790, 13_081, 13_829, None),
        ("finegym", None, 4968, 99, 26_320 + 8521, None),
        ("activitynet", None, 6639, 100, 9869, None),
        ("ego4d-goalstep", None, 134, 355, 3349, None),
        ("crosstask", None, 2750, 133, 18_169 + 2750, None),
        ("coin", None, 10_361, 778, 40_590, None),
        ("niv", None, 148, 48, 1320, None),
    ],
)
def test_every_row_is_kept_or_counted(source, name, variant, videos, classes, published, sides):
    reader = source(name, variant)
    data = reader.data
    assert (len(data), len(data.vocabulary), len(rows(reader))) == (videos, classes, published)
    counts = [note.rpartition(" ")[2] for note in data.notes if note.startswith("Segments left")]
    left_out = sum(int(count.strip(".").replace(",", "")) for count in counts)
    assert sum(len(video.segments) for video in data.values()) + left_out == published
    for _, train, test in reader.splits():
        assert not train.keys() & test.keys()
        assert sides in (None, (len(rows(reader, train)), len(rows(reader, test))))


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("thumos14", "Segments left out, as they lie outside their video: 30."),
        ("charades", "Segments left out, as they end before they start: 7."),
        ("charades", "Videos in which no action is labelled, kept: 223."),
    ],
)
def test_oddities(source, name, note):
    assert note in source(name).data.notes


@pytest.mark.parametrize(("name", "only_tested"), [("ek100", 238), ("ek55", 222)])
def test_training_is_not_told_the_actions_that_are_only_tested(source, name, only_tested):
    [(_, train, test)] = source(name).splits()
    assert train.schema.counts.all()
    assert len(set(test.vocabulary) - set(train.vocabulary)) == only_tested


def test_ek100(source):
    reader = source("ek100")
    assert (len(reader.verbs), len(reader.nouns)) == (97, 300)
    assert reader.videos["P01_11"].clips[0] == ("take plate", 0.0, 1.89, "P01_11_0")
    assert reader.pair_of["take plate"] == (0, 2)
    assert hidden_rows(reader, "test") == 13_092
    _, train, test = reader.splits()[0]
    trained = {clip.action for clip in rows(reader, train)}
    new = [clip.action for clip in rows(reader, test) if clip.action not in trained]
    assert (len(set(new)), len(new)) == (238, 372)
    assert sum(clip.start < 1 for clip in rows(reader, test)) == 27


def test_ek55(source):
    reader = source("ek55")
    hidden = [hidden_rows(reader, split) for split in ("s1", "s2")]
    assert hidden == [8047, 2929]
    frequent, _ = reader.future_verbs(reader.verbs).subsets
    assert (len(reader.verbs), len(frequent.classes["verb"])) == (125, 26)
    _, train, test = reader.splits()[0]
    trained = {clip.action for clip in rows(reader, train)}
    new = [clip.action for clip in rows(reader, test) if clip.action not in trained]
    assert (len(set(new)), len(new)) == (222, 349)


def test_egtea_trains_on_no_test_clip(source):
    reader = source("egtea")
    assert len(rows(reader)) == 10_321
    scored = reader.scored_clips()
    sizes = []
    for _, train, test in reader.splits():
        sizes.append(sum(len(scored[name]) for name in test))
        assert sum(len(video.segments) for video in train.values()) == 10_321 - sizes[-1]
        for name in test:
            trained = set(train[name.partition("#")[0]].segments)
            assert {clip[:3] for clip in scored[name]} <= set(test[name].segments) - trained
    assert sizes[0] == 2022


@pytest.mark.parametrize(
    ("name", "variant", "sizes"),
    [
        ("crosstask", "pdpp", (1943 - 22, 805 - 8)),
        ("crosstask", "schema", (2200, 340)),
        ("coin", "pdpp", (7064, 3006)),
        ("niv", "pdpp", (100, 42)),
        ("niv", "schema", (103, 45)),
        ("thumos14", None, (200, 212)),
    ],
)
def test_split_sizes(source, name, variant, sizes):
    [(_, train, test)] = source(name, variant).splits()
    assert (len(train), len(test)) == sizes


def test_kepp_plans_are_runs_of_their_videos_steps(source):
    reader = source("crosstask", "kepp")
    names, plans = reader.actions(), defaultdict(list)
    with (reader.folder / "kepp_predicted_ends_T4.csv").open() as file:
        for row in csv.DictReader(file):
            plan = tuple(names[int(row[f"step{step}"])] for step in (1, 2, 3, 4))
            plans["{task}_{video}".format_map(row)].append(plan)
    assert (len(reader.data.vocabulary), sum(map(len, plans.values()))) == (105, 3901)
    assert plans.keys() == reader.splits()[0].test.keys()
    for video, windows in plans.items():
        steps = [clip.action for clip in reader.videos[video].clips]
        steps = steps[:1] * (4 - len(steps)) + steps
        runs = zip(steps, steps[1:], steps[2:], steps[3:], strict=False)
        assert windows == list(runs)


def test_every_frame_of_breakfast_is_read(source):
    data = source("breakfast").data
    assert sum(len(episode.segments) for episode in data.values()) == 11_656
    assert sum(round(episode.duration * 15) for episode in data.values()) == 3_590_899
