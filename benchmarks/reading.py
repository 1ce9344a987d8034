"""Time `nextact.read` beside pandas: `python benchmarks/reading.py [--rows 1000000]`.

Both end with each episode's actions, starts and ends, in seconds and in order. Each read runs in a
fresh process; its CPU time includes importing the reader, but not NumPy.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from nextact.utils.text import table_text


def write_log(path: Path, rows: int, episodes: int, style: str) -> None:
    random = np.random.default_rng(0)
    edges = random.integers(200, 9000, (episodes, rows // episodes + 1)).cumsum(axis=1)
    if style == "timestamps":
        times = (np.datetime64("2024-03-01T08:00") + edges.astype("m8[ms]")).astype(str)
    else:
        times = (edges / 1000).astype(str)
    with path.open("w") as file:
        file.write("episode,start,end,action\n")
        for episode, row in enumerate(times):
            steps = zip(row[:-1], row[1:], random.integers(200, size=len(row)), strict=False)
            file.writelines(f"take-{episode},{a},{b},step {n}\n" for a, b, n in steps)


def read_with_nextact(path: str) -> int:
    import nextact

    return sum(len(episode.segments or ()) for episode in nextact.read(path).values())


def read_with_pandas(path: str) -> int:
    import pandas as pd

    table = pd.read_csv(path, dtype={"episode": str, "action": str}, keep_default_na=False)
    if not pd.api.types.is_numeric_dtype(table["start"]):
        start, end = (pd.to_datetime(table[name], format="ISO8601") for name in ("start", "end"))
        zero = start.groupby(table["episode"]).transform("min")
        table["start"], table["end"] = ((t - zero).dt.total_seconds() for t in (start, end))
    table = table.sort_values("start")
    actions, starts, ends = (table[name].to_numpy() for name in ("action", "start", "end"))
    groups = table.groupby("episode").indices
    episodes = {key: (actions[rows], starts[rows], ends[rows]) for key, rows in groups.items()}
    return sum(len(columns[0]) for columns in episodes.values())


READERS = {"nextact": read_with_nextact, "pandas": read_with_pandas}


def measure(reader: str, path: str) -> None:
    began = time.process_time()
    rows = READERS[reader](path)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([rows, time.process_time() - began, kilobytes / 1024]))


def main(rows: int) -> None:
    cases = [
        (100, 10, "seconds"),
        (rows // 10, rows // 100, "seconds"),
        (rows, rows // 10, "seconds"),
        (rows // 10, 1, "seconds"),
        (rows, 1, "seconds"),
        (rows, rows // 10, "timestamps"),
    ]
    lines: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for count, episodes, style in cases:
            # In another process, since a child inherits its parent's peak memory.
            this = [sys.executable, __file__]
            subprocess.run(
                [*this, "--write", *map(str, (path, count, episodes, style))], check=True
            )
            lines.append([style, f"{count:,}", f"{episodes:,}"])
            for reader in READERS:
                output = subprocess.check_output([*this, "--measure", reader, str(path)])
                read, seconds, megabytes = json.loads(output)
                assert read == count
                lines[-1] += [f"{seconds:.2f}", f"{megabytes:.0f}"]
    header = [
        "times",
        "rows",
        "episodes",
        *(f"{r} {unit}" for r in READERS for unit in ("s", "MB")),
    ]
    print(table_text(header, lines, numeric_from=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure)
    elif options.write:
        name, count, episodes, style = options.write
        write_log(Path(name), int(count), int(episodes), style)
    else:
        main(options.rows)
