"""nextact extract"""

from pathlib import Path

from nextact import models
from nextact.cli.output import OutputPath, note, print_json, print_text
from nextact.errors import InputError
from nextact.utils.files import can_write_in
from nextact.utils.text import span, table_text
from nextact.video.discovery import find_videos
from nextact.video.distributed import ProcessGroup
from nextact.video.encoder_spec import encoder_spec
from nextact.video.episodes import video_stream
from nextact.video.extraction import Extractor
from nextact.video.sound.episodes import find_sound, fitted_sound
from nextact.video.sound.extraction import SoundExtractor
from nextact.video.sound.rows import is_sound_only, sound_stream


def run(
    videos: Path,
    *,
    output: OutputPath | None = None,
    sound: bool = False,
    encoder: str | None = None,
    rate: float | None = None,
    model: Path | None = None,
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
        sound: Take the sound, of videos or of sound files, and not the picture.
        encoder: A Hugging Face image or clip model: a name, name@revision, or a folder. The
            default is facebook/dinov2-small.
        rate: Rows of features a second, by default 4.
        model: A file from `nextact fit`. Make the rows that it was fitted on.
        fps: Pictures a second, in folders of frames.
        device: cpu, cuda or mps. The default is a GPU if there is one.
        json: Print one object a video.
    """
    schema = None if model is None else models.load(model).schema
    sound = sound or bool(schema and is_sound_only(schema))
    found = find_sound(videos) if sound else find_videos(videos)
    group = ProcessGroup(device)
    extractor: Extractor | SoundExtractor
    if sound:
        if encoder or rate:
            raise InputError("--encoder and --rate describe the picture. Leave them out for sound.")
        if schema:
            fitted_sound(schema)
        extractor = SoundExtractor(output)
    elif schema is None:
        extractor = Extractor(encoder_spec(encoder, rate), output, device=group.device)
    else:
        _, known = video_stream(schema, encoder=encoder, rate=rate)
        extractor = Extractor(known.spec, output, weights=encoder, device=group.device)
        if output and sound_stream(schema):
            note("note: The model takes sound too. Extract that with --sound, to another folder.")
    if not can_write_in(folder := output or extractor.cache):
        raise InputError(f"Cannot keep features in {folder}. Give -o a folder that is writable.")
    results = group.extract(extractor, list(found.values()), fps)
    done = [result for result in results if not result.error]
    if group.rank == 0:
        for result in results:
            if json:
                print_json(result._asdict())
            if result.error:
                note(f"error: {result.error}")
            elif sound and not result.rows:
                note(f"note: {result.id!r} has no sound, or only silence.")
        if done and not json:
            rows = [[r.id, span(r.seconds), f"{r.rows:,}"] for r in done]
            print_text(table_text(["video", "length", "rows"], rows, numeric_from=1))
        what = "recordings" if sound else "videos"
        note(f"{extractor.folder} has the features of {len(done)} of {len(results)} {what}.")
    group.close()
    return 0 if len(done) == len(results) else 2
