import base64
import csv
import io
import json

import pytest

import nextact
from nextact import InputError

STORED = base64.urlsafe_b64encode(b"s3://bucket/take 1.mp4").decode()


def region(label="wash", start=1, end=50):
    value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
    return {"from_name": "steps", "to_name": "video", "value": value}


def payload(task, data, rate="$fps", number=None, label="wash", **annotation):
    videos = f'<Video name="other" frameRate="5"/><Video name="video" frameRate="{rate}"/>'
    return {
        "action": "ANNOTATION_CREATED",
        "annotation": {"id": number or task, "result": [region(label)], **annotation},
        "task": {"id": task, "data": data},
        "project": {"label_config": f"<View>{videos}</View>"},
    }


@pytest.mark.parametrize("as_lines", [False, True])
def test_each_task_has_its_own_rate(segments, as_lines):
    payloads = [
        payload(1, {"video": "a.mp4", "fps": 25}),
        payload(2, {"video": "b.mp4", "fps": "50"}),
        payload(3, {"video": "c.mp4"}, rate="0.04"),
        payload(4, {"video": "d.mp4", "meta": {"fps": 10}}, rate="$meta.fps"),
        payload(5, {"video": "e.mp4"}),
    ]
    text = "\n".join(map(json.dumps, payloads)) if as_lines else json.dumps(payloads)
    ends = {"a": 2, "b": 1, "c": 2, "d": 5, "e": 50 / 24}
    for options in ({}, {"fps": 30}):
        assert segments(text, "a.json", **options) == {n: [("wash", 0, e)] for n, e in ends.items()}


def test_a_webhooks_later_news_holds(segments):
    data = {"video": "a.mp4", "fps": 25}
    news = [
        {"action": "TASKS_CREATED", "tasks": [], "project": {}},
        payload(1, data, label="first", ground_truth=True),
        payload(1, data, label="corrected"),
        payload(1, data, number=9, label="deleted"),
        {"action": "ANNOTATIONS_DELETED", "annotations": [{"id": 9}], "project": {}},
        payload(2, data, label="another task"),
        payload(3, {"video": "b.mp4", "fps": 25}),
    ]
    actions = {
        name: found[0].action for name, found in segments(json.dumps(news), "a.json").items()
    }
    assert actions == {"a-1": "corrected", "a-2": "another task", "b": "wash"}


@pytest.mark.parametrize(
    "data",
    [
        {"video": "<video src='/static/take 1.mp4' width=100% muted /><img src onerror=\"f()\"/>"},
        {"html": '<video controls><source src="/v/take%201.webm?a=1&amp;b=2"></video>'},
        {"video": "<b>Look</b>", "source": "/v/take 1.MOV"},
        {"video": "/data/local-files/?d=videos/take%201.mp4"},
        {"audio": "/data/upload/3/0a1b2c3d-take%201.mp3"},
        {"video": f"/tasks/1/presign/?fileuri={STORED}"},
    ],
)
def test_an_episode_is_named_by_its_media(segments, data):
    tasks = [{"id": 1, "data": data, "annotations": [{"result": [region()]}]}]
    assert list(segments(json.dumps(tasks), "a.json", fps=25)) == ["take 1"]


def test_what_is_not_read_is_reported(saved):
    sound = {"original_length": 9, "value": {"start": 1.5, "end": 4, "labels": ["wash"]}}
    box = {"value": {"sequence": [], "labels": ["cup"]}}
    guess = [{"result": [region("guess")]}]
    tasks = [
        {"id": 1, "data": {"audio": "a.wav"}, "annotations": [{"result": [sound, box]}]},
        {"id": 2, "data": {"audio": "b.wav"}, "annotations": [], "predictions": guess},
    ]
    data = nextact.read(saved(json.dumps(tasks), "a.json"))
    assert (list(data["a"].segments), data["a"].duration) == ([("wash", 1.5, 4)], 9)
    for text in ("1 tasks without an annotation", "1 results that are no", "predictions"):
        assert text in " ".join(data.notes)
    with pytest.raises(InputError, match="predictions and drafts are not read"):
        nextact.read(saved(json.dumps(tasks[1:]), "a.json"))


@pytest.mark.parametrize("delimiter", [None, ",", "\t"])
def test_minimal_exports(segments, delimiter):
    steps = [region("wash", 1, 10)["value"], region("beep", None, 20)["value"]]
    about = {"annotator": 1, "annotation_id": 5, "lead_time": 3.5}
    tasks = [{"id": 1, "video": "later.mp4"}, {"id": 2, "video": "a.mp4", "steps": steps, **about}]
    text, name = json.dumps(tasks), "a.json"
    if delimiter:
        writer = csv.DictWriter(table := io.StringIO(), sorted(tasks[1]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows([tasks[0], tasks[1] | {"steps": json.dumps(steps)}])
        text, name = table.getvalue(), "a.csv"
    assert segments(text, name, fps=10) == {"a": [("wash", 0, 1), ("beep", 1.9, 2)]}
