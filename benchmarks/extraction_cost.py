"""The CPU time to extract a second of video, beside another copy of nextact.

    python benchmarks/extraction_cost.py OTHER/src VIDEO... [--seconds 20] [--rounds 2]

Each side extracts its default rows into an empty folder, on one thread, in a process of its own.
Decoding counts, and loading the encoder does not. Each side's best round counts.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

MEASURE = """
import json, sys, tempfile, time
from pathlib import Path
import nextact.video.encoder
from nextact.video import attach_videos, video_stream
from PIL import Image

# Any copy tells its default rows by the schema of a video that it has attached.
with tempfile.TemporaryDirectory() as folder:
    Image.new("RGB", (8, 8)).save(Path(folder, "1.png"))
    data = nextact.Dataset([nextact.Episode(Path(folder).name, [("wait", 0, 1)])])
    schema = attach_videos(data, folder, fps=1).schema

videos, seconds, rounds = json.loads(sys.argv[1])
for precision in ("default", "float32"):
    if precision == "float32":
        nextact.video.encoder.is_quick_in_bfloat16 = lambda device: False
    _, extractor = video_stream(schema, device="cpu")

    def cost(video, until):
        with tempfile.TemporaryDirectory() as empty:
            extractor.folder = extractor.cache = Path(empty)
            start = time.process_time()
            length = extractor.features(video, until=until).duration
            return 1000 * (time.process_time() - start) / length

    cost(videos[0], 0.5)
    for video in videos:
        best = min(cost(video, seconds) for _ in range(rounds))
        kind = "bfloat16" if extractor.encoder.mixed else "float32"
        print(json.dumps([Path(video).name, kind, best]))
"""


def measure(source, options):
    arguments = json.dumps([options.videos, options.seconds, options.rounds])
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
    environment = os.environ | one_thread | {"PYTHONPATH": str(source)}
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, arguments], env=environment)
    return [json.loads(line) for line in printed.splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the src folder of the other copy")
    parser.add_argument("videos", nargs="+")
    parser.add_argument("--seconds", type=float, default=20, help="of each video")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    sides = (measure(side, options) for side in (Path(__file__).parents[1] / "src", options.other))
    for (name, precision, ours), (*_, theirs) in zip(*sides, strict=True):
        print(f"{name}, {precision}: {ours:.0f} ms against {theirs:.0f}; {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
