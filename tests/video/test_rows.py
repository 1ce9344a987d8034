"""What a row says of motion and looks, what it costs, and that it never sees the future."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

import nextact
from nextact import Dataset, Episode, Stream
from nextact.readers.features.feature_file import VideoFeatures, write_features
from nextact.timeline import StreamDescription
from nextact.video import read_features
from nextact.video.decoding import Frame, read_frames
from nextact.video.encoder_spec import UNMAPPED_FRAMES, encoder_spec
from nextact.video.extraction import Extractor
from nextact.video.motion_values import outline
from nextact.video.row_source import Tokens, View
from nextact.video.tone_mapping import HLG, PQ
from nextact.video.views import moving_sources

from . import staged

WORLD = staged.bench()
# Where these lie among the motion values.
VELOCITY, CENTRE, CAMERA = slice(7, 9), slice(16, 18), slice(35, 37)


def frames_of(pictures, fps=staged.FPS):
    def frame(number, picture):
        def scaled(size=None, *, tone_map=True):
            return cv2.resize(picture, size, interpolation=cv2.INTER_AREA) if size else picture

        return Frame(number / fps, (number + 1) / fps, scaled)

    return [frame(*each) for each in enumerate(pictures)]


def sources_of(pictures, fps=staged.FPS):
    return list(moving_sources(frames_of(pictures, fps), 4, (32, 32), (16, 16)))


def sliding(fps, pan):
    """A second of a patch that goes right by 0.2 of the picture, while the camera may `pan`."""
    for time in np.arange(fps + 1) / fps:
        scene, left = WORLD[:480, :900].copy(), 100 + round(128 * time)
        scene[60:180, left : left + 120] = 255 - WORLD[500:620, 900:1020]
        yield scene[:, round(640 * pan * time) :][:, :640]


@pytest.mark.parametrize("fps", [12, 30])
@pytest.mark.parametrize("pan", [0, 0.1])
def test_motion_is_measured_in_seconds_and_apart_from_the_cameras(fps, pan):
    motion = sources_of(sliding(fps, pan), fps)[-1].motion
    assert motion[VELOCITY] == pytest.approx([0.2, 0], abs=0.05)
    assert motion[CENTRE] == pytest.approx([-0.06 - pan, -0.25], abs=0.05)
    assert motion[CAMERA] == pytest.approx([-pan, 0], abs=0.02)


def test_the_encoder_rests_on_a_still_picture_and_is_bounded_on_a_restless_one(studio):
    def cost(pictures):
        parts, scenes = map(set, zip(*(s.views for s in sources_of(pictures, 4)), strict=True))
        return len(parts) + 3.5 * len(scenes)

    assert cost([WORLD[:48, :64]] * 160) == 10 * 4.5
    assert 100 < cost(studio.noise(160)) < 160


@pytest.mark.parametrize("colour", [staged.STEEL, (170, 165, 160)])
@pytest.mark.parametrize("seed", range(3))
def test_a_small_change_beside_someone_who_moves_renews_the_scene_at_once(seed, colour):
    pictures, steps = staged.take("bench", seed, seconds=6, sway=1, colour=colour)
    changed = (np.flatnonzero(np.diff(steps))[0] + 1) / staged.FPS
    sources = sources_of(pictures)
    after = next(n for n, source in enumerate(sources) if source.time >= changed)
    assert sources[after - 1].views[1] is not sources[after].views[1]


def test_the_detail_stays_on_a_small_change_while_the_camera_moves():
    def pictures():
        for number in range(6 * staged.FPS):
            scene = WORLD[:480, :900].copy()
            staged.part(scene, (480, 120), number > 12)
            hand = 250 + round(60 * np.sin(number / 4)), 380
            cv2.circle(scene, hand, 40, staged.SKIN, -1, cv2.LINE_AA)
            yield scene[:, 2 * number :][:, :640]

    scenes = list(dict.fromkeys(source.views[1] for source in sources_of(pictures())))
    assert not scenes[0].weights.any()
    # It changes at 1.1 s, and the scene is renewed then and 4 s later.
    for scene, time in zip(scenes[1:], (1.25, 5.25), strict=True):
        place = (480 - 24 * time) / 640 - 0.5, -0.25
        assert outline(scene.weights)[:2] == pytest.approx(place, abs=0.02)


@pytest.mark.parametrize(
    ("changed", "spotted", "expected"), [(None, None, [5]), (2, None, [2, 5]), (None, 9, [9])]
)
def test_the_detail_is_of_what_stands_out_and_of_what_has_changed(changed, spotted, expected):
    patches = np.random.default_rng(0).normal(1, 0.01, (16, 8))
    patches[5, :4], picture = -1, np.zeros((4, 8, 4, 8, 3), np.uint8)
    if spotted:
        patches[spotted, 6:] = -1  # It is less rare than the other, but there is something in it.
        picture[spotted // 4, 3:5, spotted % 4, 3:5] = 100
    weights = np.float32(np.arange(16) == changed).reshape(4, 4)
    values = View(picture.reshape(1, 32, 32, 3), weights).values(Tokens(np.zeros(0), patches))
    assert values[:8] + values[8:] == pytest.approx(patches[expected].mean(axis=0), abs=1e-3)


@pytest.mark.parametrize("fps", [3, 8, 25])
def test_a_row_depends_on_no_later_frame_and_on_no_row_that_was_dropped(studio, tiny, fps):
    extractor = Extractor(encoder_spec(tiny), device="cpu")
    pictures = [*sliding(fps, 0.1), *sliding(fps, 0)]

    def rows(pictures, step=1):
        maker = extractor.row_maker()
        sources = list(maker.sources(frames_of(pictures, fps)))[::step]
        return {source.time: maker.rows([source])[0].tobytes() for source in sources}

    whole = rows(pictures)
    assert rows(pictures, 3).items() < whole.items()
    other = rows([*pictures[: fps + 1], *studio.noise(fps)])
    assert [time for time in other if other[time] == whole[time]] == [t for t in whole if t <= 1]


@pytest.mark.parametrize("kind", ["Dinov2", "ViT", "CLIP", "Siglip", "Beit", "ResNet"])
def test_each_kind_of_encoder_gives_a_row_in_three_parts(studio, tmp_path, kind):
    vit = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings = vit | {"patch_size": 8, "image_size": 32}
    if kind in ("CLIP", "Siglip"):
        settings = {"vision_config": settings, "text_config": vit | {"vocab_size": 8}}
    elif kind == "ResNet":
        settings = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}
    extractor = Extractor(encoder_spec(studio.encoder(tmp_path / "net", kind, **settings)))
    stream = extractor.features(studio.video(tmp_path / "a.mp4", studio.noise(4))).stream
    scene = 32 if kind == "ResNet" else 48
    assert stream.description.parts == (("motion", 62), ("moving part", 16), ("scene", scene))
    assert np.isfinite(stream.values).all()
    assert extractor.encoder.part_size == ((32, 32) if kind == "Beit" else (16, 16))


def test_a_model_of_whole_frames_is_given_those(cli, studio, tiny, tmp_path):
    video = studio.video(tmp_path / "a.mp4", studio.colours())
    spec = replace(encoder_spec(tiny), preprocessing=UNMAPPED_FRAMES)
    stream = Extractor(spec).features(video).stream
    episode = Episode("a", [("red", 0, 2), ("green", 2, 4)], streams={"video": stream})
    nextact.fit(Dataset([episode])).save(model := tmp_path / "m.nextact")
    assert cli("extract", video, "--model", model, "-o", tmp_path / "out").status == 0
    made = read_features(tmp_path / "out" / "a.safetensors").stream
    assert (made.description, made.width) == (stream.description, 32)


def test_a_feature_file_keeps_the_description_and_the_mask(tmp_path):
    description = StreamDescription("boxes", (2, 2), ("x", "y"), 1, "mine", (("a", 2), ("b", 2)))
    stream = Stream([0], np.ones((1, 4), np.float16), description, mask=[[1, 1, 0, 0]])
    write_features(tmp_path / "a.safetensors", VideoFeatures(stream, 1.0, "f00d"))
    found = read_features(tmp_path / "a.safetensors").stream
    assert (found.description, found.description.parts) == (description, description.parts)
    assert (found.mask.tolist(), found.values.tolist()) == ([[1, 1, 0, 0]], [[1, 1, 0, 0]])


def hdr_signal(picture, transfer):
    """An ordinary picture in HDR, with its white at 203 cd/m2, as BT.2087 and BT.2100 define."""
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (picture / 255) ** 2.4 @ np.transpose(to_2020)
    if transfer == PQ:
        y = (nits / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375
    scene = nits / 1000 * (nits @ [0.2627, 0.6780, 0.0593] / 1000)[..., None] ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_hdr_looks_as_the_same_scene_does_in_ordinary_video(tmp_path, transfer):
    colours = np.array([(200, 70, 60), (70, 180, 90), (70, 90, 200), (40, 40, 40), (500,) * 3])
    red, green, blue = hdr_signal(colours, transfer).T
    luma = 0.2627 * red + 0.6780 * green + 0.0593 * blue
    planes = 64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746
    with av.open(str(tmp_path / "a.mkv"), "w") as output:
        track = output.add_stream("ffv1", 1, width=32, height=32, pix_fmt="yuv444p10le")
        context = track.codec_context
        context.color_trc, context.color_primaries, context.colorspace = transfer, 9, 9
        for values in np.transpose(planes):
            frame = av.VideoFrame(32, 32, "yuv444p10le")
            for plane, value in zip(frame.planes, values, strict=True):
                plane.update(np.full(plane.buffer_size // 2, round(value), "<u2").tobytes())
            output.mux(track.encode(frame))
    frames = list(read_frames(tmp_path / "a.mkv"))
    for size in (None, (8, 8)):
        found = np.array([frame.picture(size)[4, 4] for frame in frames])
        assert found == pytest.approx(np.minimum(colours, 253), abs=6)
    assert np.abs(frames[0].picture(tone_map=False)[4, 4] - colours[0]).max() > 25


# The default model is tried on these, so it reads every part of their rows.
WHOLE_TAKES = [("hand", 0), ("bench", 1)]


@pytest.fixture(scope="module")
def filmed():
    """The stream and steps of a take. A view that is not `read` is encoded only once."""
    extractor = Extractor(encoder_spec())

    @cache
    def film(told_by, sway, seed, read):
        pictures, steps = staged.take(told_by, seed, sway=sway)
        maker = extractor.row_maker()
        sources = list(maker.sources(frames_of(pictures)))
        renewed = [read in (name, "whole row") for name in ("moving part", "scene")]
        sources = [
            s._replace(views=tuple((s if renewed[n] else sources[0]).views[n] for n in (0, 1)))
            for s in sources
        ]
        return Stream([s.time for s in sources], maker.rows(sources), extractor.description), steps

    return film


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize(
    ("told_by", "sway", "part"),
    [
        ("hand", 0, "moving part"),
        ("hand", 1, "moving part"),
        ("bench", 0, "scene"),
        ("bench", 1, "scene"),
        ("place", 1, "whole row"),
        ("direction", 1, "motion"),
    ],
)
def test_steps_are_told_by_a_small_part_or_from_a_moving_camera(filmed, told_by, sway, part):
    read, takes = "whole row" if (told_by, sway) in WHOLE_TAKES else part, []
    for seed in range(3):
        stream, steps = filmed(told_by, sway, seed, read)
        names, widths = zip(*stream.description.parts, strict=True)
        rows = stream.values[:-1].astype(float)
        assert rows.shape[1] == sum(widths)
        parts = dict(zip(names, np.split(rows, np.cumsum(widths[:-1]), 1), strict=True))
        takes.append(((parts | {"whole row": rows})[part], steps[::3]))
    right = []
    for held, (rows, steps) in enumerate(takes):
        known, labels = map(np.concatenate, zip(*takes[:held], *takes[held + 1 :], strict=True))
        mean, scale = known.mean(0), known.std(0) + 1e-3
        probe = RidgeClassifier(100).fit((known - mean) / scale, labels)
        right.append(probe.score((rows - mean) / scale, steps))
    assert np.mean(right) > 0.88


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize(("told_by", "sway"), WHOLE_TAKES)
def test_the_default_model_tells_a_small_part_in_a_take_that_it_has_not_seen(filmed, told_by, sway):
    takes = []
    for seed in range(5):
        stream, steps = filmed(told_by, sway, seed, "whole row")
        edges = [0, *np.flatnonzero(np.diff(steps)) + 1, len(steps)]
        names = np.array(["screw", "nut"])[steps].tolist()
        segments = [(names[a], a / staged.FPS, b / staged.FPS) for a, b in pairwise(edges)]
        takes.append(Episode(str(seed), segments, streams={"video": stream}))
    model = nextact.fit(Dataset(takes[:-1]))
    unlabelled = Episode("new", None, streams=takes[-1].streams)
    answers = [model.forecast(unlabelled.until(time)).at(0) for time in np.arange(0, 24, 0.5)]
    right = [now[name] > 0.5 for now, name in zip(answers, names[:: staged.FPS // 2], strict=True)]
    # Encoding every whole frame, as version 0.1 did, gets about 0.98 of such takes right.
    assert np.mean(right) >= 0.95
