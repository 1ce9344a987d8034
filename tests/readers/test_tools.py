import csv
import io
import json
import lzma
from collections import Counter

import pytest

import nextact
from nextact import InputError


@pytest.fixture
def tools(real_data):
    return real_data / "annotation-tools"


def listed(path, **options):
    return {key: list(e.segments) for key, e in nextact.read(path, **options).items()}


def eaf(tiers, header='<HEADER TIME_UNITS="milliseconds"/>', doctype=""):
    slots = (
        '<TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="t2"/>'
        '<TIME_SLOT TIME_SLOT_ID="t3" TIME_VALUE="4000"/>'
    )
    body = f"{header}<TIME_ORDER>{slots}</TIME_ORDER>{tiers}"
    return f"{doctype}<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>"


def tier(name, *annotations, **attributes):
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f'<TIER TIER_ID="{name}"{listed}>{"".join(annotations)}</TIER>'


def annotation(key, text, *slots, **links):
    kind = "ALIGNABLE_ANNOTATION" if slots else "REF_ANNOTATION"
    links |= {f"TIME_SLOT_REF{n}": slot for n, slot in enumerate(slots, start=1)}
    listed = "".join(f' {name}="{value}"' for name, value in links.items())
    value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
    return f'<ANNOTATION><{kind} ANNOTATION_ID="{key}"{listed}>{value}</{kind}></ANNOTATION>'


TEA = tier("task", annotation("a1", "tea", "t1", "t3"), PARTICIPANT="ann")


def test_elan_annotations_without_times_share_their_parents(segments):
    document = eaf(
        tier("timed", annotation("a2", "x", "t1", "t2"), annotation("a3", "y", "t2", "t3"))
        + TEA
        + tier(
            "steps",
            annotation("a5", "pour", ANNOTATION_REF="a1", PREVIOUS_ANNOTATION="a4"),
            annotation("a4", "boil", ANNOTATION_REF="a1"),
            PARENT_REF="task",
        )
        + tier("spill", annotation("a6", "", ANNOTATION_REF="a5"), PARENT_REF="steps")
    )
    assert segments(document, "v.eaf", tier="timed") == {"v": [("x", 1, 2.5), ("y", 2.5, 4)]}
    assert segments(document, "v.eaf", tier=["steps", "spill"], subject="ann") == {
        "v": [("boil", 1, 2.5), ("pour", 2.5, 4), ("spill", 2.5, 4)]
    }
    with pytest.raises(InputError, match=r"Unknown tier 'step'. Did you mean 'steps'"):
        segments(document, "v.eaf", tier="step")


def test_elan_units_and_origin(segments):
    shifted = '<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="v.mp4" TIME_ORIGIN="500"/></HEADER>'
    assert segments(eaf(TEA, shifted), "v.eaf") == {"v": [("tea", 1.5, 4.5)]}
    assert segments(eaf(TEA, '<HEADER TIME_UNITS="PAL-frames"/>'), "v.eaf")["v"] == [
        ("tea", 40, 160)
    ]


def test_elan_cannot_loop_or_reach_other_files(segments, saved):
    circle = annotation("a1", "x", ANNOTATION_REF="a2"), annotation("a2", "y", ANNOTATION_REF="a1")
    with pytest.raises(InputError, match="levels of nesting"):
        segments(eaf(tier("t", *circle)), "v.eaf")
    for entity in ('"aaaa"', f'SYSTEM "{saved("private", "other.txt").as_uri()}"'):
        document = eaf(TEA.replace("tea", "&e;"), doctype=f"<!DOCTYPE a [<!ENTITY e {entity}>]>")
        with pytest.raises(InputError, match="declares XML entities"):
            segments(document, "v.eaf")


@pytest.mark.parametrize(
    "row",
    [
        "steps\t\t1500\t4000\t2500\ttea",
        "steps\tann\t1.5\t4.0\ttea",
        "steps\t00:00:01.500\t00:00:04.000\t00:00:02.500\ttea",
        "steps\tann\t00:00:01.500\t1.5\t00:00:04.000\t4.0\t00:00:02.500\t2.5\ttea",
    ],
)
def test_elan_exports_without_a_header(segments, row):
    assert segments(row + "\n", "v.txt") == {"v": [("tea", 1.5, 4)]}


def test_elan_exports_with_a_column_for_each_tier(segments):
    export = (
        "Begin Time - hh:mm:ss.ms\tBegin Time - msec\tEnd Time - hh:mm:ss.ms\tEnd Time - msec\t"
        "left\tright\n00:00:01.500\t1500\t00:00:04.000\t4000\thold\tcut\n"
        "00:00:05.000\t5000\t00:00:06.000\t6000\t\tput\n"
    )
    assert segments(export, "v.txt") == {"v": [("hold", 1.5, 4), ("cut", 1.5, 4), ("put", 5, 6)]}
    assert segments(export, "v.txt", tier="left") == {"v": [("hold", 1.5, 4)]}


@pytest.mark.parametrize(
    ("document", "export", "tiers"),
    [
        ("CT_sample2.eaf", "CT_sample2.txt", ()),
        ("speach_test.eaf", "speach_test.eaf.tsv", ()),
        ("test-interaction-noCHI.eaf", "test-interaction-noCHI.txt", ("MA1", "xds@FC1", "code")),
    ],
)
def test_real_elan_documents_equal_their_exports(tools, document, export, tiers):
    ours, theirs = (listed(tools / "elan" / name, tier=tiers) for name in (document, export))
    assert list(ours.values()) == list(theirs.values())


def test_every_real_elan_annotation_is_read(tools, saved):
    unpacked = lzma.decompress((tools / "elan" / "pympi_sample_3.0.eaf.xz").read_bytes())
    large = saved(unpacked, "v.eaf")
    for path in (large, *(tools / "elan").glob("*.eaf")):
        assert sum(map(len, listed(path).values())) == path.read_bytes().count(b"<ANNOTATION>")
    words = listed(large, tier="words-symsub")["v"]
    first = listed(large, tier="text")["v"][0]
    assert " ".join(word.action for word in words if word.start < first.end).startswith("The")
    assert first.end in {word.end for word in words}


def test_real_boris_files_agree_with_one_another(tools):
    project = listed(tools / "boris" / "test.boris")
    assert project["observation #1#subject1"] == [
        ("s", 3.3, 7.75),
        ("s", 9.9, 16.2),
        ("s", 18.35, 24.475),
    ]
    assert any(segment.end is None for segment in project["live not paired"])
    assert project["observation without events"] == []
    exports = sorted((tools / "boris").glob("*.?sv"))
    assert len(exports) == 5
    for path in exports:
        for key, episode in nextact.read(path).items():
            states_only = path.stem.endswith("full_3")
            assert episode.segments == [
                s for s in project[key] if s.action == "s" or not states_only
            ]
            assert episode.duration == (359.96 if "#1" in key else 539.92)


def test_a_boris_start_without_a_stop_is_running(segments):
    export = (
        "Observation id,o\n\nTime,Media file path,Subject,Behavior,Status\n"
        "1,v.mp4,,walk,START\n2,v.mp4,,call,POINT\n3,v.mp4,,walk,STOP\n4,v.mp4,,walk,START\n\n"
    )
    assert segments(export) == {"o": [("walk", 1, 3), ("call", 2, 2), ("walk", 4, None)]}


def test_label_studio_exports(segments):
    def result(label, start, end):
        value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
        return {"from_name": "steps", "value": value}

    video = "/data/upload/3/0a1b2c3d-take%201.mp4"
    regions = [result("wash", 1, 10), result("cut", 11, None)]
    annotations = [
        {"result": [result("old", 1, 2)], "updated_at": "2024-01-01"},
        {"result": regions, "updated_at": "2024-02-01"},
        {"result": [], "updated_at": "2024-03-01", "was_cancelled": True},
    ]
    full = [
        {"id": 1, "data": {"video": video}, "annotations": annotations},
        {"id": 2, "data": {"video": "later.mp4"}, "annotations": []},
    ]
    steps = [region["value"] for region in regions]
    minimal = [{"id": 1, "video": video, "steps": steps, "annotator": 1, "annotation_id": 1}]
    for export in map(json.dumps, (full, minimal)):
        assert segments(export, "a.json", fps=10) == {"take 1": [("wash", 0, 1), ("cut", 1, None)]}
        with pytest.raises(InputError, match=r"frameRate.*fps="):
            segments(export, "a.json")


def test_real_label_studio_payload(tools):
    right = {"opossum_snow_short": [("Car", 0, 0.4), ("croquet_ball", 0.16, 0.6)]}
    assert listed(tools / "label_studio" / "test_timeline_labels_1.json") == right


def test_via_choices_are_named(segments):
    project = {
        "attribute": {"1": {"aname": "step", "type": 2, "options": {"0": "wash", "1": "cut"}}},
        "file": {"1": {"fname": "v.mp4"}},
        "view": {"1": {"fid_list": [1]}},
        "metadata": {"m": {"vid": "1", "z": [2, 6.5], "av": {"1": "0,1"}}},
    }
    assert segments(json.dumps(project), "a.json") == {"v": [("wash", 2, 6.5), ("cut", 2, 6.5)]}


def test_real_via_files(tools):
    first, *others = map(listed, (tools / "via3").iterdir())
    assert others == [first, first]
    assert [len(episode) for episode in first.values()] == [5, 3]
    assert first["Alioli_Wikimedia_Wardtmar"][0][1:] == (2, 6.5)


def test_audacity(segments):
    labels = '1,5\t2,5\t"big" box\r\n\\\t100\t200\r\n3.0\t3.0\t\r\n'
    assert segments(labels, "v.txt") == {"v": [('"big" box', 1.5, 2.5), ("unnamed", 3, 3)]}


def test_real_audacity_files(tools):
    for path in (tools / "audacity").iterdir():
        rows = [line.split("\t") for line in path.read_text().splitlines() if line[0] != "\\"]
        (read,) = listed(path).values()
        assert Counter(read) == Counter((text, float(a), float(b)) for a, b, text in rows)


def test_webvtt_and_srt(segments):
    webvtt = (
        "\ufeffWEBVTT - steps\nKind: chapters\n\nNOTE made\nby hand\n\nSTYLE\n::cue {}\n\n"
        "NOTE-1\n00:01.500 --> 01:00:00.000 line:0\n<v Ann><b>salt</b> &amp;\npepper\n\n"
        "00:02.000 --> 00:03.000\n<v Bob>stir\n"
    )
    assert segments(webvtt, "v.vtt") == {
        "v#Ann": [("salt & pepper", 1.5, 3600)],
        "v#Bob": [("stir", 2, 3)],
    }
    srt = "1\r\n00:00:01,500 --> 00:00:04,000\r\n<i>a</i> < b\r\n2\r\n0:00:02,0 --> 0:00:03,0\r\n7"
    assert segments(srt, "v.srt") == {"v": [("a < b", 1.5, 4), ("7", 2, 3)]}
    with pytest.raises(InputError, match=r"v\.vtt, row 3"):
        segments("WEBVTT\n\n00:01.000 -> 00:02.000\nlost\n", "v.vtt")


def test_real_subtitles(tools):
    last_ends = {
        "blocks4all": 190,
        "captions": 21.58,
        "itaccess": 407,
        "videojs": 653,
        "webvttpy": 23.88,
    }
    for path in (tools / "webvtt_srt").iterdir():
        (cues,) = listed(path).values()
        assert len(cues) == path.read_bytes().count(b"-->")
        assert cues[-1].end == last_ends[path.name.partition("_")[0]]


def test_other_xml_is_refused_briefly(segments):
    with pytest.raises(InputError, match="is XML, of which only ELAN"):
        segments("<annotations><track/></annotations>", "cvat.xml")


_BORIS = "obs\t2016-12-01\tv.mp4\t60.0\t25.0\t\twash\t\t\tSTATE\t1.500\t4.000\t2.500\t\t"
_VIA = (
    "# Exported using VGG Image Annotator\n"
    "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    '1,"[""a.mp4""]",1.5,4,"{""Activity"":""wash""}"'
)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("extra", [0, 2])
@pytest.mark.parametrize(
    ("export", "delimiter"),
    [
        ("1.5\t4.0\twash", "\t"),
        ("steps\tann\t1500\t4000\t2500\twash", "\t"),
        ("wash\t\t1500\t4000\t2500\t", "\t"),
        (_BORIS, "\t"),
        (_VIA, ","),
    ],
    ids=["audacity", "elan", "elan without text", "boris", "via"],
)
def test_an_export_that_a_spreadsheet_saved_again(segments, export, delimiter, quoting, extra):
    rows, again = csv.reader(export.splitlines(), delimiter=delimiter), io.StringIO()
    writer = csv.writer(again, delimiter=delimiter, quoting=quoting)
    writer.writerows(row + [""] * extra for row in rows)
    assert list(segments(again.getvalue(), "a.txt").values()) == [[("wash", 1.5, 4)]]
