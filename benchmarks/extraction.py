"""Extraction of whole frames against transformers' own image processor and float32 model.

    OMP_NUM_THREADS=1 python benchmarks/extraction.py VIDEO... [--seconds 15] [--device cuda]

Both sides decode the same file with the same code, take the same frames, see them whole at the
same size and pool alike. Loading the models is left out. The sides take turns, and each one's
best round counts.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch
import transformers

from nextact.video.decoding import read_frames
from nextact.video.encoder_spec import WHOLE_FRAMES, encoder_spec, weights_folder
from nextact.video.extraction import Extractor
from nextact.video.sampling import samples

ROUNDS = 3


def ours(extractor, video, seconds):
    with tempfile.TemporaryDirectory() as empty:
        extractor.folder = extractor.cache = Path(empty)
        return np.array(extractor.features(video, until=seconds).stream.values, dtype=float)


@torch.inference_mode()
def theirs(processor, model, rate, batch, video, seconds):
    chosen = samples(read_frames(video), rate, np.ascontiguousarray)
    wanted = (sample.pictures[0] for sample in takewhile(lambda s: s.time <= seconds, chosen))
    rows = []
    while pictures := list(islice(wanted, batch)):
        hidden = model(**processor(pictures, return_tensors="pt").to(model.device))[0]
        rows.append(torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1).cpu().numpy())
    return np.concatenate(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=15, help="of each video")
    parser.add_argument("--encoder", help="a model with a class token, such as DINOv2")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    spec = replace(encoder_spec(options.encoder), preprocessing=WHOLE_FRAMES)
    extractor = Extractor(spec, device=options.device)
    encoder, folder = extractor.encoder, weights_folder(spec)
    size = dict(zip(("height", "width"), encoder.size, strict=True))
    processor = transformers.AutoImageProcessor.from_pretrained(
        folder, do_center_crop=False, size=size
    )
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).to(options.device)
    batch = max(encoder.batch, 8)
    sides = partial(ours, extractor), partial(theirs, processor, model, spec.rate, batch)
    # With one thread, CPU time is the same measure as wall time, less what other programs add.
    alone = options.device == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if alone else time.perf_counter

    print(f"{spec}; on {encoder.device}; bfloat16: {encoder.mixed}; {type(processor).__name__}")
    print(f"{torch.get_num_threads()} of {os.cpu_count()} threads; {clock.__name__}")
    for video in options.videos:
        best, rows = [np.inf, np.inf], [None, None]
        for _ in range(ROUNDS):
            for side, extract in enumerate(sides):
                start = clock()
                rows[side] = extract(video, options.seconds)
                best[side] = min(best[side], clock() - start)
        a, b = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in rows)
        print(
            f"{video.name}: {len(a)} rows; nextact {len(a) / best[0]:.1f} rows/s, transformers "
            f"{len(b) / best[1]:.1f}; {best[1] / best[0]:.2f} times as fast; "
            f"least cosine {(a * b).sum(1).min():.5f}"
        )


if __name__ == "__main__":
    main()
