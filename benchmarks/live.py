"""How `nextact live` agrees with `predict`, keeps up with a camera, and lasts an hour.

    python benchmarks/live.py agree  MODEL VIDEO [--seconds 30]
    python benchmarks/live.py camera MODEL VIDEO [--seconds 60]
    python benchmarks/live.py hour   MODEL VIDEO [--minutes 60] [--encode-every 16]

MODEL was fitted with --videos. `camera` measures wall time, so run it on a quiet machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import count, takewhile
from pathlib import Path

import av
import numpy as np
import psutil

import nextact
from nextact.live import Session, follow_video
from nextact.video import video_length, video_stream
from nextact.video.encoder import VideoEncoder


def agree(options):
    """A replay against `predict`, whose rows are encoded afresh on this machine."""
    model = nextact.load(options.model)
    name, extractor = video_stream(model.schema)
    with tempfile.TemporaryDirectory() as empty:
        extractor.folder = extractor.cache = Path(empty)
        stream = extractor.features(options.video, until=options.seconds).stream
    episode = nextact.Episode("video", None, streams={name: stream})
    gaps = {"current": [], "next": []}
    starts = []
    with closing(follow_video(Session(model, top=len(model.schema.actions)), options.video)) as run:
        for tick in takewhile(lambda tick: tick["time"] <= options.seconds, run):
            forecast = model.forecast(episode.until(tick["time"]))
            following = forecast.next_action()
            for key, batch in (("current", forecast.at(0)), ("next", following.action)):
                live = {entry["action"]: entry["probability"] for entry in tick[key]}
                gaps[key].append(max(abs(live.get(name, 0) - p) for name, p in batch.items()))
            if tick["starts_in"]["median"] is not None:
                starts.append(abs(tick["starts_in"]["median"] - following.starts_in.median))
    print(f"{len(gaps['next'])} ticks; differences at p50, p95 and most:")
    for name, values in (*gaps.items(), ("start, s", starts)):
        print(f"  {name}: {np.percentile(values, [50, 95, 100]).round(6)}")


def camera(options):
    """The command itself. A line's age runs from when its frame was due to when it is printed."""
    command = [sys.executable, "-m", "nextact", "live", options.model, options.video, "--realtime"]
    ticks, arrivals, spent = [], [], []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        usage = psutil.Process(process.pid)
        for line in process.stdout:
            ticks.append(json.loads(line))
            arrivals.append(time.perf_counter())
            spent.append(sum(usage.cpu_times()[:2]))
            if ticks[-1]["time"] >= options.seconds:
                process.terminate()
                break
    seconds = arrivals[-1] - arrivals[0]
    p50, p95 = np.percentile([1000 * tick["age"] for tick in ticks], [50, 95])
    print(
        f"{(len(ticks) - 1) / seconds:.2f} forecasts a second for {seconds:.0f} s; "
        f"{ticks[-1]['dropped']} dropped; delay p50 {p50:.0f} ms, p95 {p95:.0f} ms; "
        f"{(spent[-1] - spent[0]) / seconds:.2f} cores; load average {psutil.getloadavg()[0]:.1f}"
    )


def hour(options):
    """The video looped into one long file and replayed as one cycle.

    Every frame is decoded and every tick is forecast. To save time, the encoder may run on only
    every nth view; the rest take the latest tokens of their size.
    """
    model = nextact.load(options.model)
    duration = video_length(options.video)
    session, encode, calls, latest = Session(model), VideoEncoder.encode, count(), {}

    def encode_or_reuse(encoder, clips):
        for clip in clips:
            if next(calls) % options.encode_every == 0 or clip.shape not in latest:
                (latest[clip.shape],) = encode(encoder, [clip])
        return [latest[clip.shape] for clip in clips]

    VideoEncoder.encode = encode_or_reuse
    with tempfile.TemporaryDirectory() as folder:
        looped = Path(folder) / "looped.mkv"
        loop(options.video, looped, duration, 60 * options.minutes)
        part, steps, before = 1, [], time.process_time()
        print("minute  memory, MB  mean step, CPU ms  p95")
        for tick in follow_video(session, looped):
            steps.append(1000 * (time.process_time() - before))
            if tick["time"] >= 10 * options.minutes * part:
                memory = psutil.Process().memory_info().rss / 2**20
                mean, p95 = np.mean(steps[1:]), np.percentile(steps, 95)
                print(f"{tick['time'] / 60:6.0f}{memory:12.1f}{mean:19.2f}{p95:7.1f}", flush=True)
                part, steps = part + 1, []
            before = time.process_time()


def loop(video, output, length, seconds):
    """Copy the packets again and again, without encoding."""
    with av.open(output, "w") as looped:
        for start in np.arange(0, seconds + 1, length):
            with av.open(video) as once:
                source = once.streams.video[0]
                if not looped.streams:
                    looped.add_stream_from_template(source)
                shift = round(start / source.time_base)
                for packet in once.demux(source):
                    if packet.size and start + packet.dts * source.time_base <= seconds + 1:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = looped.streams[0]
                        looped.mux(packet)


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (agree, camera, hour)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model")
    parser.add_argument("video")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--encode-every", type=int, default=1)
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)
