import json
import shutil

import numpy as np
import pytest
import torch
import transformers

from nextact import InputError
from nextact.video.cache import cache_key
from nextact.video.decoding import read_frames
from nextact.video.encoder_spec import encoder_spec, weights_folder
from nextact.video.extraction import Extractor
from nextact.video.row_source import View

VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
VIT |= {"image_size": 32, "intermediate_size": 16}
TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 8}


def load(name):
    return Extractor(encoder_spec(name)).encoder


def rows_of(encoder, pictures):
    views = [View(np.array([encoder.prepare(picture)] * encoder.length)) for picture in pictures]
    return np.array(list(map(View.values, views, encoder.encode([v.pictures for v in views]))))


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.network
def test_the_default_agrees_with_transformers_own_processor_and_float32_model(real_data):
    clips = ("iphone4s_rot90_h264_aac.mov", "webcam_vfr_audio_first.mov")  # The second is dark.
    pictures = [next(read_frames(real_data / "camera-clips" / c)).picture().copy() for c in clips]
    folder = weights_folder(encoder_spec())
    processor = transformers.BitImageProcessorPil.from_pretrained(
        folder, do_center_crop=False, size={"height": 224, "width": 224}
    )
    with torch.inference_mode():
        model = transformers.AutoModel.from_pretrained(folder)
        hidden = model(**processor(pictures, return_tensors="pt")).last_hidden_state
    expected = torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1).numpy()
    assert cosines(rows_of(load(None), pictures), expected).min() >= 0.999


@pytest.mark.parametrize(
    ("kind", "settings", "length", "width"),
    [
        ("ViT", VIT, 1, 32),
        ("ViTMAE", VIT, 1, 32),
        ("CLIP", {"vision_config": VIT, "text_config": TEXT}, 1, 32),
        ("Siglip", {"vision_config": VIT, "text_config": TEXT}, 1, 32),
        ("ResNet", {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}, 1, 16),
        ("VideoMAE", VIT | {"num_frames": 4}, 4, 16),
    ],
)
def test_each_kind_gives_a_frame_the_same_row_in_any_batch(
    studio, tmp_path, kind, settings, length, width
):
    encoder = load(studio.encoder(tmp_path, kind, **settings))
    pictures = studio.colours((1, 1, 1), fps=1)
    together = rows_of(encoder, pictures)
    assert (encoder.length, together.shape) == (length, (3, width))
    assert cosines(together[:1], rows_of(encoder, pictures[:1])) > 0.9999
    assert cosines(together[:1], together[1:2]) < 0.999


def test_the_edge_of_a_wide_frame_is_seen(tiny):
    plain = np.zeros((90, 320, 3), np.uint8)
    marked = plain.copy()
    marked[:, :30] = 255
    assert cosines(*rows_of(load(tiny), [plain, marked])[:, None]) < 0.999


def test_a_clip_row_changes_with_its_window_and_not_with_what_follows(studio, tmp_path):
    extractor = Extractor(encoder_spec(studio.clip_encoder(tmp_path / "clips"), rate=1))
    pictures = studio.colours((4, 2, 3))
    changed = pictures.copy()
    changed[17:24] = 0  # From just after 2 s to just before 3 s.
    a, b = (
        extractor.features(studio.video(tmp_path / f"{name}.mp4", frames)).stream
        for name, frames in (("a", pictures), ("b", changed))
    )
    assert a.times.tolist() == list(range(10))
    assert np.flatnonzero((a.values != b.values).any(1)).tolist() == [3, 4, 5, 6]


def test_the_key_follows_weights_settings_and_rate_but_not_the_folder(studio, tiny, tmp_path):
    copy = shutil.copytree(tiny, tmp_path / "copy")
    assert cache_key(encoder_spec(copy)) == cache_key(encoder_spec(tiny))
    (copy / "preprocessor_config.json").write_text(json.dumps({"size": 16}))
    others = [
        encoder_spec(copy),
        encoder_spec(tiny, 2),
        encoder_spec(studio.encoder(tmp_path / "b", seed=1)),
    ]
    assert len({cache_key(spec) for spec in [encoder_spec(tiny), *others]}) == 4


def test_weights_that_would_be_random_are_refused(tiny, tmp_path):
    copy = shutil.copytree(tiny, tmp_path / "copy")
    config = json.loads((copy / "config.json").read_text())
    config |= {"num_hidden_layers": 2, "out_features": None, "out_indices": None}
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="no weights for"):
        load(copy)


@pytest.mark.parametrize("rate", [0, -1, float("nan"), 1e6])
def test_an_impossible_rate_is_refused(tiny, rate):
    with pytest.raises(InputError, match="rate="):
        encoder_spec(tiny, rate)


def test_what_is_no_encoder_is_named(tmp_path):
    for name in (tmp_path, tmp_path / "not there"):
        with pytest.raises(InputError, match=tmp_path.name):
            encoder_spec(name)


def test_each_core_takes_a_frame_and_the_rows_are_the_same_to_the_bit(studio, tiny):
    pictures, threads = studio.noise(4), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        encoder = Extractor(encoder_spec(tiny), device="cpu").encoder
        together = rows_of(encoder, pictures)
        assert (encoder.batch, torch.get_num_threads()) == (3, 3)
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_array_equal(together, [rows_of(encoder, [p])[0] for p in pictures])
