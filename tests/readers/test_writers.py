import csv
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact import Dataset, Episode, InputError, Segment
from nextact.readers import write_segments
from nextact.readers.tables.cells import clean_name

AWKWARD = [
    "=1+1",
    "'=x",
    "-",
    "@a",
    "<b>&amp;</b>",
    "a --> b",
    'say "hi", ok',
    "{\\an8}",
    "NOTE",
    "a\nb",
]
letters = st.characters(exclude_categories=("Cc", "Cs", "Cn"))
names = st.sampled_from(AWKWARD) | st.text(letters, max_size=8).map(clean_name).filter(bool)


@st.composite
def segment(draw):
    start, length = draw(st.integers(0, 10**7)), draw(st.none() | st.integers(0, 10**6))
    return Segment(draw(names), start / 1000, None if length is None else (start + length) / 1000)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".vtt", ".eaf"])
@given(segments=st.lists(segment(), min_size=1, max_size=8))
def test_segments_read_back_the_same(tmp_path_factory, suffix, segments):
    path = tmp_path_factory.getbasetemp() / f"take{suffix}"
    write_segments(path, {"take": segments})
    assert nextact.read(path)["take"].segments == Episode("take", segments).segments


@given(
    st.lists(
        st.builds(
            Episode,
            names,
            st.lists(segment(), max_size=4),
            st.none() | st.just(20_000),
            st.none() | names,
            st.none() | names,
            complete=st.booleans(),
        ),
        min_size=1,
        max_size=4,
        unique_by=lambda episode: episode.id,
    )
)
def test_a_dataset_reads_back_the_same(tmp_path_factory, episodes):
    path = tmp_path_factory.getbasetemp() / "all.csv"
    write_segments(path, Dataset(episodes))
    right = [vars(episode) | {"recording": episode.id} for episode in episodes]
    assert [vars(episode) for episode in nextact.read(path).values()] == right


def test_labels_stay_text(tmp_path):
    segments = {"=id": [Segment(name, 0, 1) for name in ("=1+1", "<i>a --> b\x1b")]}
    for suffix in ("csv", "vtt", "eaf"):
        write_segments(tmp_path / f"a.{suffix}", segments, media=tmp_path / "a b.mp4")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1] == ["'=id", "0", "1", "'=1+1"]
    assert "&lt;i&gt;a --&gt; b" in (tmp_path / "a.vtt").read_text()
    document = ElementTree.parse(tmp_path / "a.eaf")
    tiers = [[v.text for v in tier.iter("ANNOTATION_VALUE")] for tier in document.iter("TIER")]
    assert tiers == [["=1+1"], ["<i>a --> b\\x1b"]]
    assert document.find("HEADER/MEDIA_DESCRIPTOR").get("MEDIA_URL").endswith("/a%20b.mp4")


def test_a_refused_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "a.vtt"
    path.write_text("earlier")
    with pytest.raises(InputError, match="one episode, not 2"):
        write_segments(path, {"a": [], "b": []})
    with pytest.raises(InputError, match=r"\.csv, \.tsv, \.vtt or \.eaf"):
        write_segments(tmp_path / "a.doc", {"a": []})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
