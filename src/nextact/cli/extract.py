"""nextact extract"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nextact.cli.output import note, print_json
from nextact.utils.text import span, table_text
from nextact.video import DEFAULT_ENCODER, DEFAULT_RATE, EncoderSpec, Extractor, find_videos
from nextact.video.distributed import Team


def run(
    videos: Path,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    encoder: str = DEFAULT_ENCODER,
    rate: float = DEFAULT_RATE,
    fps: float | None = None,
    device: str | None = None,
    json: bool = False,
) -> int:
    """Turn videos into cached features.

    Run it again after a kill and it carries on. A bad video is named, the rest finish, and the
    exit status is 2. Under torchrun, the processes share the videos.

    Args:
        videos: A video, or a folder of videos or of folders of frames.
        output: A folder to hold one file a video, for --features. Without it, features go to the
            cache that --videos reads.
        encoder: A Hugging Face image or clip model: a name, name@revision, or a folder.
        rate: Rows of features a second.
        fps: Pictures a second, in folders of frames.
        device: cpu, cuda or mps. The default is a GPU if there is one.
        json: Print one object a video.
    """
    found = find_videos(videos)
    team = Team(device)
    extractor = Extractor(EncoderSpec.of(encoder, rate), output, device=team.device)
    outcomes = team.extract(extractor, list(found.values()), fps)
    done = [outcome for outcome in outcomes if not outcome.error]
    if team.rank == 0:
        for outcome in outcomes:
            if json:
                print_json(outcome._asdict())
            if outcome.error:
                note(f"error: {outcome.error}")
        if done and not json:
            rows: list[list[object]] = [[o.id, span(o.seconds), f"{o.rows:,}"] for o in done]
            print(table_text(["video", "length", "rows"], rows, numeric_from=1), flush=True)
        note(f"{extractor.folder} has the features of {len(done)} of {len(outcomes)} videos.")
    team.disband()
    return 0 if len(done) == len(outcomes) else 2
