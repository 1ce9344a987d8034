"""Giving episodes their saved features."""

from collections.abc import Mapping
from pathlib import Path

from nextact.errors import InputError, unknown
from nextact.readers.features import feature_file
from nextact.readers.features.stores import Store
from nextact.readers.features.timestamps import (
    I3D_LOOKAHEAD,
    Layout,
    Stamping,
    plain_encoder,
    slack,
)
from nextact.timeline import Dataset, Episode, Schema, Stream, StreamSpec
from nextact.utils.files import PathLike
from nextact.utils.progress import progress


def attach_features(
    data: Dataset,
    folder: PathLike,
    *,
    rate: float | None = None,
    name: str | None = None,
    lookahead: int | None = None,
    layout: Layout | None = None,
    trim: bool = False,
    fps: float | None = None,
    schema: Schema | None = None,
) -> Dataset:
    """Give each episode one more stream. An episode without features carries on without it.

    Args:
        folder: Has a file for each episode, with its id as the stem. It may also be an LMDB
            store, or one .npz or table for all episodes.
        rate: Rows a second, where the files have no times.
        name: The stream's name: "features", or "video" for what `nextact extract` wrote.
        lookahead: How many later rows' time each row has seen. It is stamped that much later.
        layout: Which axis is time, where the shapes leave it open.
        trim: Drop features that go on long after the labels end, where that is no mistake.
        fps: The frame rate, for a table that numbers frames.
        schema: A saved model's, which supplies the name and all that is known of the stream.
    """
    store = Store(Path(folder), fps=fps)
    name = name or _stream_name(store, schema)
    spec = _spec(name, schema)
    stamping, store.encoder = Stamping(rate, lookahead, layout, spec), plain_encoder(spec)
    store.rate = stamping.rate
    if not (matrices := store.read(data)):
        raise InputError(
            f"{folder} has no features for any episode. Name each file after its episode, "
            f"as in {next(iter(data), 'take-01')}.npy."
        )
    stamping.find_layout(matrices, {key: data[key].duration for key in matrices}, folder)
    episodes = dict(data)
    for episode_id, matrix in progress(matrices.items(), "Checking features"):
        episode, place = data[episode_id], store.places.get(episode_id, f"{folder}[{episode_id}]")
        if name in episode.streams:
            raise InputError(f"Two streams are called {name!r}. Name each, as in depth={folder}.")
        stream = stamping.stream(matrix, place)
        if episode.segments and matrix.times is None:
            counted_at, going_on = (
                stamping.rate_of(matrix, place),
                bool(spec) or not episode.complete,
            )
            stream = _aligned(stream, episode, counted_at, place, trim=trim, may_go_on=going_on)
        elif episode.segments:
            _check_overlap(stream, episode, place)
        episodes[episode_id] = episode.replace(
            streams={**episode.streams, name: stream},
            duration=max(episode.duration, matrix.duration),
        )
    notes = list(store.notes)
    if stamping.took_for_i3d:
        notes.append(
            f"{folder} looks like I3D features, which see {I3D_LOOKAHEAD} frames ahead, so each "
            "row is stamped that much later. If they do not, give --lookahead 0."
        )
    if missing := [episode_id for episode_id in data if episode_id not in matrices]:
        listed = ", ".join(map(repr, missing[:3])) + (", ..." if len(missing) > 3 else "")
        notes.append(f"{folder} has no features for {len(missing)} of the episodes: {listed}.")
    attached = data.with_episodes(episodes.values())
    attached.notes += tuple(notes)
    return attached


def read_stream(
    path: PathLike,
    *,
    rate: float | None = None,
    lookahead: int | None = None,
    layout: Layout | None = None,
    spec: StreamSpec | None = None,
) -> Stream:
    """One file as a stream. The options are those of `attach_features`."""
    path = Path(path)
    stamping = Stamping(rate, lookahead, layout, spec)
    matrix = Store(path, encoder=plain_encoder(spec)).read_file(path)
    stamping.find_layout({path.stem: matrix}, {}, path)
    return stamping.stream(matrix, path)


def feature_episode(
    paths: PathLike | Mapping[str, PathLike],
    schema: Schema,
    *,
    rate: float | None = None,
    lookahead: int | None = None,
    layout: Layout | None = None,
) -> Episode:
    """An unlabelled episode for a saved model, from one file or a file for each stream's name."""
    if not isinstance(paths, Mapping):
        paths = {_stream_name(Store(Path(paths)), schema): paths}
    streams = {
        name: read_stream(
            path, rate=rate, lookahead=lookahead, layout=layout, spec=_spec(name, schema)
        )
        for name, path in paths.items()
    }
    return Episode(Path(next(iter(paths.values()))).stem, None, streams=streams, complete=False)


def _stream_name(store: Store, schema: Schema | None) -> str:
    from_video = any(path.suffix == feature_file.SUFFIX for path in store.files())
    if schema is None:
        return "video" if from_video else "features"
    folder = store.path.resolve() if store.path.is_dir() else store.path.resolve().parent
    for fitting in (
        [name for name in schema.streams if name in (folder.name, store.path.stem)],
        [name for name in schema.streams if (name == "video") == from_video],
        list(schema.streams),
    ):
        if len(fitting) == 1:
            return fitting[0]
    if not schema.streams:
        raise InputError("This model was not fitted on features. Fit one with --features.")
    raise InputError(
        f"The model has the streams {', '.join(map(repr, schema.streams))}. Say which this is, "
        f"as in --features {next(iter(schema.streams))}={store.path}."
    )


def _spec(name: str, schema: Schema | None) -> StreamSpec | None:
    if schema is not None and name not in schema.streams:
        raise unknown("stream", name, schema.streams)
    return schema.streams[name] if schema else None


def _aligned(
    stream: Stream, episode: Episode, rate: float, place: object, *, trim: bool, may_go_on: bool
) -> Stream:
    """Rows without times of their own must span the labels, since a wrong rate shows only here."""
    expected = round(episode.duration * rate)
    excess = len(stream) - expected
    if excess < -slack(rate) or (excess > slack(rate) and not (trim or may_go_on)):
        remedy = " If the recording goes on after its labels, give --trim." * (excess > 0)
        raise InputError(
            f"{place} has {len(stream):,} rows, but the labels of {episode.id!r} last "
            f"{episode.duration:g} s, which is {expected:,} rows at {rate:g} a second. "
            f"Check --rate, --fps and --layout.{remedy}"
        )
    return stream if may_go_on and not trim else stream[:expected]


def _check_overlap(stream: Stream, episode: Episode, place: object) -> None:
    if not (len(stream) and stream.times[0] <= episode.duration):
        raise InputError(
            f"{place} has no row within the {episode.duration:g} s of {episode.id!r}. "
            "Check that both use the same clock and time zone."
        )
