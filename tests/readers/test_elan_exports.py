from itertools import combinations, product

import pytest

import nextact
from nextact import InputError

ANNOTATIONS = [("7", 0, 1480), ("wash", 1480, 62_000), ("cut", 62_000, 3_725_040)]
RIGHT = [(text, begin / 1000, end / 1000) for text, begin, end in ANNOTATIONS]
VIDEO = '"#file:///x/a.mp4 -- offset: {}, duration: 00:01:00.000 / 60.0 / 60000, ms per sample: 40"'
HEADER = "Begin Time - ss.msec\tEnd Time - ss.msec\ttask\tstep"


def clock(ms):
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}"


FORMATS = {
    "hh:mm:ss.ms": lambda ms: f"{clock(ms)}.{ms % 1000:03}",
    "ss.msec": lambda ms: str(ms / 1000),
    "msec": str,
    "PAL": lambda ms: f"{clock(ms)}:{ms % 1000 // 40:02}",
}
CHOICES = [chosen for count in range(1, 5) for chosen in combinations(FORMATS, count)]


def times(begin, end, formats, count):
    return [FORMATS[name](ms) for ms in (begin, end, end - begin)[:count] for name in formats]


def line(before, numbers, after, delimiter):
    quote = '"' * (delimiter == ",")
    before, after = ([f"{quote}{text}{quote}" for text in texts] for texts in (before, after))
    return delimiter.join([*before, *numbers, *after]) + "\n"


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("formats", CHOICES, ids="+".join)
def test_every_choice_of_columns(segments, formats, delimiter):
    leads = (["steps", ""], ["steps", "1"], ["steps"], [])
    ends = (["a.eaf"], ["a.eaf", "/x/a.eaf"], ["a description", "C:\\x\\a.eaf"])
    for lead, count, files in product(leads, (2, 3), ends):
        export = "".join(
            line(lead, times(begin, end, formats, count), [text, *files], delimiter)
            for text, begin, end in ANNOTATIONS
        )
        assert segments(export, "all.txt", fps=25) == {"a": RIGHT}, export
    for names in (("Begin Time", "End Time", "Duration"), ("Anfangszeit", "Endzeit")):
        header = [f"{name} - {each}" for name in names for each in formats]
        export = line([*header, "steps", "CV Description", "Datei"], [], [], delimiter) + "".join(
            line([], times(begin, end, formats, len(names)), [text, "?", "a.eaf"], delimiter)
            for text, begin, end in ANNOTATIONS
        )
        assert segments(export, "all.txt") == {"a": RIGHT}, export


def test_durations_stand_in_for_ends(segments):
    export = "Begin Time - msec\tDuration - msec\tsteps\n1000\t2500\twash\n"
    assert segments(export, "a.txt") == {"a": [("wash", 1, 3.5)]}


def test_timecodes(segments):
    export = "Begin Time - NTSC\tEnd Time - NTSC\tsteps\n00:01:00:02\t00:10:00:00\twash\n"
    assert segments(export, "a.txt") == {"a": [("wash", pytest.approx(1800 / 29.97), 600)]}
    with pytest.raises(InputError, match=r"timecodes.*fps="):
        segments("steps\t\t00:00:01:10\t00:00:02:00\twash\n", "a.txt")


def test_files_named_above_their_rows(segments):
    rows = '"#a.eaf"\n"#/x/a.eaf"\nsteps\t\t1.0\t3.0\twash\n\n"#b.eaf"\nsteps\t\t2.0\t4.0\t"x" y\n'
    assert segments(rows, "all.txt") == {"a": [("wash", 1, 3)], "b": [('"x" y', 2, 4)]}
    columns = f"{HEADER}\tFile\tFile Path\n\na.eaf\n1.0\t3.0\twash\t\n\nb.eaf\n2.0\t4.0\t\tcut\n"
    assert segments(columns, "all.txt") == {"a": [("wash", 1, 3)], "b": [("cut", 2, 4)]}


def test_files_of_one_name_are_kept_apart(segments):
    rows = "".join(f"steps\t\t1.0\t3.0\twash\ta.eaf\t/{folder}/a.eaf\n" for folder in "xy")
    assert list(segments(rows, "all.txt")) == ["/x/a", "/y/a"]


def test_media_information(segments, saved):
    row = "\n\nsteps\t\t1.0\t3.0\t2.0\twash\n"
    episode = nextact.read(saved(VIDEO.format(0) + row, "a.txt"))["a"]
    assert (list(episode.segments), episode.duration) == ([("wash", 1, 3)], 60)
    second = '"#file:///x/a.wav -- offset: 0"\n' + VIDEO.format(500)
    assert segments(second + row, "a.txt") == {"a": [("wash", 1.5, 3.5)]}
    assert segments(VIDEO.format(2000) + row, "a.txt") == {"a": [("wash", 3, 5)]}
    with pytest.raises(InputError, match="whether its times include the media's offset"):
        segments(VIDEO.format(500) + row, "a.txt")


def test_a_repeated_annotation_counts_once(segments):
    right = {"a": [("tea", 0, 9), ("boil", 0, 4), ("pour", 4, 9)]}
    nested = f"{HEADER}\n0.0\t9.0\ttea\t\n0.0\t4.0\ttea\tboil\n4.0\t9.0\ttea\tpour\n"
    assert segments(nested, "a.txt") == right
    sliced = f"{HEADER}\n0.0\t4.0\ttea [a1]\tboil [a2]\n4.0\t9.0\ttea [a1]\tpour [a3]\n"
    assert segments(sliced, "a.txt") == right
    twice = f"{HEADER}\n0.0\t4.0\ttea\t\n4.0\t9.0\ttea\t\n"
    assert segments(twice, "a.txt") == {"a": [("tea", 0, 4), ("tea", 4, 9)]}


def test_what_may_be_a_repeat_is_asked_about(segments):
    export = f"{HEADER}\n0.0\t4.0\ttea\tboil\n4.0\t9.0\ttea\tpour\n"
    with pytest.raises(InputError, match=r"rows 2 and 3: 'tea' may be two.*tier=.*columns="):
        segments(export, "a.txt")
    assert segments(export, "a.txt", tier="step") == {"a": [("boil", 0, 4), ("pour", 4, 9)]}
    as_written = segments(export, "a.txt", columns={"action": "task"})
    assert as_written == {"a": [("tea", 0, 4), ("tea", 4, 9)]}


def test_another_table_is_not_taken_for_milliseconds(segments):
    table = "take1\tann\t0\t5\twash\ntake1\tann\t5\t9\tcut\n"
    with pytest.raises(InputError, match=r"unit='ms'.*columns="):
        segments(table, "a.txt")


def test_a_bad_row_is_named(segments):
    rows = "steps\t\t1.0\t3.0\t2.0\twash\n" * 2 + "steps\t\tsoon\t3.0\t2.0\twash\n"
    with pytest.raises(InputError, match=r"row 3: 'wash' has no start.*skip_bad_rows"):
        segments(rows, "a.txt")


@pytest.mark.parametrize(("name", "start"), [("front", 1), ("side", 2), ("other", 1)])
def test_a_document_is_on_the_clock_of_its_video(segments, name, start):
    linked = [("mic.wav", "audio/x-wav", 7), ("front.mp4", "video/mp4", 1), ("side.mov", "", 2)]
    media = "".join(
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///{url}" MIME_TYPE="{kind}" TIME_ORIGIN="{s}000"/>'
        for url, kind, s in linked
    )
    document = (
        f"<ANNOTATION_DOCUMENT><HEADER>{media}</HEADER><TIME_ORDER>"
        '<TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="e" TIME_VALUE="500"/>'
        '</TIME_ORDER><TIER TIER_ID="wash"><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" '
        'TIME_SLOT_REF1="b" TIME_SLOT_REF2="e"/></ANNOTATION></TIER></ANNOTATION_DOCUMENT>'
    )
    assert segments(document, f"{name}.eaf") == {name: [("wash", start, start + 0.5)]}


def test_an_export_that_was_edited_in_a_spreadsheet(segments):
    export = (
        "File;steps;END TIME - MSEC;BEGIN TIME - MSEC\na.eaf;wash;3000;1000\nTotal;;3000;1000\n"
    )
    assert segments(export, "all.csv") == {"a": [("wash", 1, 3)]}
    with pytest.raises(InputError, match=r"may be milliseconds.*unit='s'"):
        segments("steps\t\t1000.0\t3000.0\twash\n", "a.txt")


def test_an_annotation_may_mention_a_document(segments):
    rows = "".join(f"notes\t\t1.5\t3.0\t{text}\n" for text in ("x", "see b.eaf", "y"))
    assert [found.action for found in segments(rows, "a.txt")["a"]] == ["x", "see b.eaf", "y"]
