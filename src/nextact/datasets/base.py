"""What every public dataset offers: its episodes, splits, features and benchmarks."""

import csv
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec

from nextact.datasets.benchmark import Benchmark, BenchmarkOptions, DatasetSummary, PublishedRow
from nextact.datasets.pins import Release
from nextact.errors import InputError, by_interface, option, unknown
from nextact.tasks import TASKS, Protocol, Query
from nextact.timeline import Dataset, Episode, Stream

if TYPE_CHECKING:
    from nextact.readers.features import Layout


class Split(NamedTuple):
    """One of a dataset's published splits.

    Attributes:
        name: Such as "split1" or "val".
        train: The episodes to fit on.
        test: The episodes to score.
    """

    name: str
    train: Dataset
    test: Dataset


def with_streams(splits: list[Split], attach: Callable[[Dataset], Dataset]) -> list[Split]:
    """Call `attach` once, on the episodes of all the splits, and give each split its streams."""
    episodes = {name: e for _, train, test in splits for name, e in (*train.items(), *test.items())}
    attached = attach(splits[0].train.with_episodes(episodes.values()))

    def with_own(episode: Episode) -> Episode:
        # Features from a network trained on one fold would leak the labels of another, so a
        # stream that differs between the splits stays with its own.
        passed = episodes[episode.id].streams
        own = {name: s for name, s in episode.streams.items() if s is not passed.get(name)}
        return episode.replace(streams={**attached[episode.id].streams, **own})

    def with_all_streams(side: Dataset) -> Dataset:
        return attached.with_episodes(map(with_own, side.values()))

    return [Split(name, *map(with_all_streams, sides)) for name, *sides in splits]


class PublishedStore(NamedTuple):
    """Where a stream's published features lie in the dataset's folder, and how they are timed.

    Attributes:
        folder: Its path. `{fold}` stands for a split's number, where each has its own features.
        rate: Rows a second.
        lookahead: The number of later rows that a row was computed from.
        layout: Which axis of the arrays is time.
    """

    folder: str
    rate: float
    lookahead: int = 0
    layout: "Layout" = "time-first"


class Source(ABC):
    """A public dataset: how its files are read, and what is benchmarked and published on it.

    A subclass in `nextact.datasets.public` sets `name`, `survey_row` and `benchmarks`, and
    defines `read` and `splits`. The rest is optional. Files are read when first needed.

    Args:
        folder: Where its files are.
        variant: One of `variants`, if not the first.

    Attributes:
        name: What `load`, `bench` and the commands call it.
        survey_row: Its title in the survey's table of datasets, or a row of its own.
        benchmarks: Its main benchmark, then any others with a protocol or description of their
            own. Every other task is asked as in `evaluate`.
        meaningless: The tasks that have no meaning on it, and the reason.
        variants: Its published splits or class lists, if it has several. The first is the default.
        other_tasks_variant: The only variant that suits the tasks which `benchmarks` lacks.
        features_only: Why nothing can be forecast from its labels, if so.
        resample_groups: The bootstrap draws whole groups, as a group's episodes overlap.
        stores: Its published feature streams by name. The first is the default.
        annotation_streams: Or else the streams that its label files give, all used by default.
        further_streams: Any more of those, which are made only on request.
        label_streams: Those of its streams that are made from the true labels.
        published_results: From the literature, besides those in its module's CSV file.
        release: What `download` gets, if that is not in its module's TOML file.
        gated: How to get the files, if `download` cannot.
    """

    name: ClassVar[str]
    survey_row: ClassVar[str | DatasetSummary]
    benchmarks: ClassVar[Sequence[Benchmark]]
    meaningless: ClassVar[tuple[Collection[str], str]] = (), ""
    variants: ClassVar[Sequence[str]] = ()
    other_tasks_variant: ClassVar[str | None] = None
    features_only: ClassVar[str | None] = None
    resample_groups: ClassVar[bool] = False
    stores: ClassVar[Mapping[str, PublishedStore]] = {}
    annotation_streams: ClassVar[Sequence[str]] = ()
    further_streams: ClassVar[Sequence[str]] = ()
    label_streams: ClassVar[Sequence[str]] = ()
    published_results: ClassVar[Sequence[PublishedRow]] = ()
    release: ClassVar[Release | None] = None
    gated: ClassVar[str | None] = None

    def __init__(self, folder: Path, variant: str | None = None) -> None:
        if variant is not None and variant not in self.variants:
            raise unknown(f"variant of {self.name}", variant, self.variants)
        self.folder = folder
        self.variant = variant or next(iter(self.variants), None)

    @cached_property
    def data(self) -> Dataset:
        """Every labelled episode."""
        return self.read()

    @abstractmethod
    def read(self) -> Dataset:
        """Read every labelled episode from the files. `data` keeps the result."""

    @abstractmethod
    def splits(self) -> list[Split]:
        """The published splits, each of which `bench` scores as a fold."""

    def protocols(self, options: BenchmarkOptions) -> list[Protocol] | None:
        """How `options.task`, one of `benchmarks`, is asked; None for as in `evaluate`.

        Published results stand beside the first protocol.
        """
        return None

    def recogniser(self, split: Split) -> Callable[[Query], Episode] | None:
        """What gives a query's episode in `split` with its recognised labels, if there are such."""
        return None

    def query_mismatch(self, tested: Iterable[Episode]) -> str | None:
        """Why the `tested` episodes do not give the published queries, even if as many."""
        return None

    @classmethod
    def tasks(cls) -> list[str]:
        """The tasks that have a meaning on this dataset."""
        return [task for task in TASKS if task not in cls.meaningless[0]]

    @classmethod
    def benchmark(cls, task: str | None = None) -> Benchmark:
        """The benchmark of `task`, or the main one."""
        if task is None:
            return cls.benchmarks[0]
        if task not in TASKS:
            raise unknown("task", task, TASKS)
        if task not in cls.tasks():
            raise InputError(
                f"The task {task} has no meaning on {cls.name}: {cls.meaningless[1]}. "
                f"Choose from {', '.join(cls.tasks())}."
            )
        declared = {benchmark.task: benchmark for benchmark in cls.benchmarks}
        return declared.get(task, Benchmark(task, variant=cls.other_tasks_variant))

    @classmethod
    def published_rows(cls) -> list[PublishedRow]:
        """Every result from the literature, in the order of its table."""
        rows = list(cls.published_results)
        for cells in csv.DictReader(cls._data_file(".csv").splitlines()):
            if cells.pop("dataset") == cls.name:
                filled = {column: cell for column, cell in cells.items() if cell}
                fields: dict[str, Any] = {
                    c: filled.pop(c) for c in PublishedRow._fields if c in filled
                }
                fields["steps"] = int(fields["steps"]) if "steps" in fields else None
                rows.append(PublishedRow(scores={n: float(s) for n, s in filled.items()}, **fields))
        return rows

    @classmethod
    def pinned_release(cls) -> Release | None:
        """What `download` gets, or None if the annotations are not open."""
        releases = msgspec.toml.decode(cls._data_file(".toml"), type=dict[str, Release])
        return cls.release or releases.get(cls.name)

    def with_features(
        self, splits: list[Split], folder: Path | None = None, streams: Sequence[str] = ()
    ) -> list[Split]:
        """`splits` with published feature streams, by default the first, from `folder` or ours."""
        if self.annotation_streams:
            return self._with_annotation_streams(splits, streams or self.annotation_streams)
        if not self.stores:
            how = by_interface(
                python="attach_features or attach_videos",
                command="--features DIR --rate HZ or --videos DIR",
            )
            raise InputError(f"{self.name} has no published features. Give your own, with {how}.")
        for stream in streams or list(self.stores)[:1]:
            stores = groupby(splits, partial(self._store_folder, stream, folder, len(streams) < 2))
            splits = [
                split
                for store, sharing in stores
                for split in with_streams(
                    list(sharing), partial(self.attach, folder=store, stream=stream)
                )
            ]
        return splits

    def annotation_stream(self, episode: Episode, name: str) -> Stream | None:
        """The stream `name` of `annotation_streams` or `further_streams`, for an `episode`."""
        return episode.streams.get(name)

    def store(self, stream: str) -> PublishedStore:
        """Where a published stream lies, and how it is timed."""
        if stream not in self.stores:
            raise unknown(f"stream of {self.name}", stream, self.stores)
        return self.stores[stream]

    def attach(self, data: Dataset, folder: Path, stream: str) -> Dataset:
        """`data` with one stream from the store in `folder`."""
        from nextact.readers.features import attach_features

        _, rate, lookahead, layout = self.stores[stream]
        return attach_features(
            data, folder, rate=rate, name=stream, lookahead=lookahead, layout=layout
        )

    def path(self, *patterns: str, remedy: str | None = None) -> Path:
        """The first file or folder that matches one of `patterns`. `remedy` says how to get it."""
        for pattern in patterns:
            if found := sorted(self.folder.glob(pattern)):
                return found[0]
        remedy = remedy or self.gated or f"Run `nextact download {self.name}`"
        folder = "the dataset's folder" + by_interface(python="", command=" with --data")
        raise InputError(f"There is no {self.folder / patterns[0]}. {remedy}, or give {folder}.")

    def split_of(self, name: str, train: Iterable[str], test: Iterable[str]) -> Split:
        """The split `name`, of the ids in `train` and `test`, all of which must be on disk."""
        sides = list(train), list(test)
        if missing := [video for side in sides for video in side if video not in self.data]:
            raise InputError(
                f"{self.folder} lacks the labels of {len(missing):,} videos in the split {name}, "
                f"such as {missing[0]!r}. Download {self.name} again."
            )
        return Split(name, *map(self.data.subset, sides))

    def holding_out(self, name: str, test: Collection[str]) -> Split:
        """The split `name`, which trains on every episode that is not in `test`."""
        held = set(test)
        return self.split_of(name, (video for video in self.data if video not in held), test)

    def own_folds(self) -> list[Split]:
        """Five folds of whole groups, for a dataset that has no published split."""
        folds = enumerate(self.data.folds(5), 1)
        return [self.holding_out(f"fold{number}", test) for number, test in folds]

    def _with_annotation_streams(self, splits: list[Split], names: Sequence[str]) -> list[Split]:
        known = [*self.annotation_streams, *self.further_streams]
        if strange := [name for name in names if name not in known]:
            raise unknown(f"stream of {self.name}", strange[0], known)

        def chosen(episode: Episode) -> Episode:
            streams = (
                (name, self.annotation_stream(self.data[episode.id], name)) for name in names
            )
            return episode.replace(streams={n: s for n, s in streams if s is not None})

        return with_streams(splits, lambda data: data.with_episodes(map(chosen, data.values())))

    @classmethod
    def _data_file(cls, suffix: str) -> str:
        """The text of the file beside this class's module, under its name, if there is one."""
        path = Path(inspect.getfile(cls)).with_suffix(suffix)
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def _store_folder(self, stream: str, folder: Path | None, alone: bool, split: Split) -> Path:
        """`folder` may stand for the dataset's folder, or for any folder on the way to a store."""
        pattern = self.store(stream).folder
        # A split that is not numbered takes the features that were made for the first fold.
        steps = Path(pattern.format(fold=split.name[-1] if split.name[-1].isdecimal() else 1)).parts
        places = [(folder or self.folder).joinpath(*steps[skip:]) for skip in range(len(steps))]
        # Features from a network trained on one fold would leak the labels of another.
        if folder and alone and "{fold}" not in pattern:
            places.append(folder)
        for place in places:
            if place.exists():
                return place
        raise InputError(
            f"There is no {places[0]}. Get the {stream} features of {self.name} from their "
            f"authors and put them there, or give their folder with {option('features')}."
        )
