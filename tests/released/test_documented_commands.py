"""Commands, benchmarks and video as in the manual of 0.1.0. Frozen: fix the code instead."""

import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nextact
from nextact import datasets
from nextact.datasets.download import download
from nextact.evaluation.benchmarks import Setup, prepare
from nextact.evaluation.submissions import (
    WrongIdsError,
    check_submission,
    predict_submission,
    score_submission,
    write_submission,
)
from nextact.live import Alert, Session, follow_video
from nextact.report import write_report
from nextact.video import attach_videos, read_features, video_episode


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEXTACT_DATA", str(tmp_path))


@pytest.fixture
def run(cli):
    """Run a line that must succeed, and return what it prints."""

    def run(line):
        status, out, err = cli(*shlex.split(line))
        assert status == 0, err
        return out

    return run


@pytest.fixture
def steps():
    data = datasets.simulate(episodes=8, features=True)
    nextact.readers.write_segments("steps.csv", data)
    for stream in ("rgb", "imu"):
        Path(stream).mkdir()
        for name, episode in data.items():
            np.save(f"{stream}/{name}.npy", episode.streams["sensors"].values)


@pytest.fixture
def breakfast():
    actions = ["SIL", "take_cup", "pour_milk", "stir_milk"]
    write("breakfast/mapping.txt", [f"{n} {action}" for n, action in enumerate(actions)])
    Path("breakfast/features").mkdir()
    videos = [f"P{n:02}_cam01_P{n:02}_milk" for n in range(8)]
    for n, video in enumerate(videos):
        frames = np.repeat([0, 1, 2, 3], [10, 20 + n, 30, 40 - n])
        write(f"breakfast/groundTruth/{video}.txt", [actions[frame] for frame in frames])
        np.save(f"breakfast/features/{video}.npy", np.eye(4, dtype="f")[frames].T)
        for share in (0.2, 0.3):
            decoded = f"breakfast/decoded/split{n // 2 + 1}/obs-{share}/{video}.txt"
            write(decoded, ["take_cup"] * int(100 * share))
    for fold in range(4):
        test = videos[2 * fold : 2 * fold + 2]
        for side, names in (("test", test), ("train", [v for v in videos if v not in test])):
            write(f"breakfast/splits/{side}.split{fold + 1}.bundle", [f"{v}.txt" for v in names])


@pytest.fixture
def ek100():
    for part, size in (("verb", 97), ("noun", 300)):
        names = [f"{n},{part}{n}" for n in range(size)]
        write(f"ek100/EPIC_100_{part}_classes.csv", ["id,key", *names])
        write(f"ek100/EPIC_100_tail_{part}s.csv", [part, "2"])
    write("ek100/EPIC_100_video_info.csv", ["video_id,duration", "P01_01,40", "P02_01,40"])
    write("ek100/EPIC_100_unseen_participant_ids_validation.csv", ["participant_id", "P02"])
    header = "narration_id,video_id,start_timestamp,stop_timestamp,verb_class,noun_class"
    for side, v in (("train", "P01_01"), ("validation", "P02_01")):
        rows = [
            f"{v}_{n},{v},00:00:{3 * n:02}.00,00:00:{3 * n + 1:02}.00,{n % 3},{n % 3}"
            for n in range(12)
        ]
        write(f"ek100/EPIC_100_{side}.csv", [header, *rows])


@pytest.fixture
def clips(tmp_path, monkeypatch):
    """Three videos that go from red to green, their labels, and a tiny encoder."""
    import av
    import transformers

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("clips").mkdir()
    for take in "abc":
        with av.open(f"clips/{take}.mp4", "w") as output:
            track = output.add_stream("libx264", rate=4, width=64, height=64)
            for colour in [(220, 30, 30)] * 8 + [(30, 220, 30)] * 8:
                picture = np.full((64, 64, 3), colour, np.uint8)
                output.mux(track.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            output.mux(track.encode())
    rows = [f"{take},{row}" for take in "abc" for row in ("0,2,red", "2,4,green")]
    write("steps.csv", ["episode,start,end,action", *rows])
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=8, image_size=32
    )
    transformers.set_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained("tiny")
    sizes = {"size": {"height": 32, "width": 32}, "image_mean": [0.5] * 3, "image_std": [0.2] * 3}
    write("tiny/preprocessor_config.json", [json.dumps(sizes)])


def test_the_package_runs_as_a_module():
    assert b"semimarkov" in subprocess.check_output(
        [sys.executable, "-m", "nextact", "list", "models"]
    )


def test_lists_and_help(run):
    assert "breakfast" in run("list benchmarks")
    assert "demo" in run("--help")
    assert "simulated" in run("demo --help")


@pytest.mark.slow
def test_forecasting_commands(run, steps, monkeypatch):
    assert "fit motor" in run("inspect steps.csv")
    assert json.loads(run("inspect steps.csv --json"))
    run("fit steps.csv -o steps.nextact --model semimarkov --set samples=16")
    answer = json.loads(run("predict steps.nextact steps.csv --episode unit-007 --at 42 --json"))
    keys = "episode time simulated current next final_action occurs idle goal starts_in duration"
    assert set(f"{keys} remaining ahead sequences sentences horizon segments".split()) <= set(
        answer
    )
    assert set(answer["next"][0]) == {"action", "probability"}
    assert set(answer["goal"][0]) == {"goal", "probability"}
    assert set(answer["starts_in"]) == {"median", "interval", "never"}
    assert set(answer["segments"][0]) == {"action", "start", "end"}
    history = 'predict steps.nextact --history "take metal base 0-5, fit motor 5-" --at 12'
    assert len(run(f"{history} --explain")) > len(run(history))
    for suffix in ("csv", "tsv", "vtt", "eaf"):
        run(f"{history} -o future.{suffix}")
        assert "fit motor" in nextact.read(f"future.{suffix}").vocabulary
    assert "fit blades" in run(
        'plan steps.nextact --first "fit motor" --last "test unit" --steps 4'
    )
    events = b'{"action": "fit motor", "start": 0}\n{"time": 1}\n'
    Path("events").write_bytes(events)
    with io.TextIOWrapper(Path("events").open("rb")) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        ticks = run('live steps.nextact - --every 0.5 --top 1 --goal fan --alert "fetch screws"')
    assert json.loads(ticks.splitlines()[-1])["goal"] == [{"goal": "fan", "probability": 1}]


@pytest.mark.slow
def test_commands_on_features(run, steps):
    run("fit steps.csv --features rgb/ --rate 2 --features imu/ --set samples=16 -o a.nextact")
    line = "predict a.nextact rgb/unit-007.npy --features imu=imu/unit-007.npy --at 30 --json"
    assert json.loads(run(line))["time"] == 30


@pytest.mark.slow
def test_evaluating_commands(run, steps, monkeypatch):
    write("my_models.py", ["def nothing(past):", "    return {}"])
    monkeypatch.syspath_prepend(".")
    quick = "steps.csv --model markov --folds 2 --sample 10 --seed 1"
    line = f"evaluate {quick} --model my_models:nothing --task short-term --json -o scores.tex"
    assert json.loads(run(line))["seed"] == 1
    assert "nothing" in Path("scores.tex").read_text()
    assert "false" in run(f'evaluate {quick} --alert "test unit" --lead 50 --format markdown')
    run(f"report {quick} -o report.html --episode unit-007")
    assert "unit-007" in Path("report.html").read_text()


def test_datasets(breakfast, ek100):
    data = datasets.load("breakfast")
    assert len(data) == len(datasets.load("breakfast", "breakfast", variant=None)) == 8
    assert all(isinstance(note, str) for note in data.notes)
    for features in (True, "breakfast/features"):
        splits = list(datasets.splits("breakfast", features=features, streams=["i3d"]))
        assert [(len(train), len(test)) for _, train, test in splits] == [(6, 2)] * 4
        assert all("i3d" in episode.streams for episode in splits[0][1].values())
    recognised = datasets.source("breakfast").recognised(splits[0], 0.2)
    assert [episode.label_accuracy for episode in recognised.values()] == [0.4, 0.4]
    assert set(datasets.source("ek100").videos) == {"P01_01", "P02_01"}


def test_a_dataset_that_cannot_be_downloaded(cli):
    with pytest.raises(nextact.InputError, match="gtea"):
        download("gtea")
    assert cli("download", "gtea").status == 2


@pytest.mark.slow
def test_benchmarks(breakfast):
    result = nextact.bench(
        "breakfast", model="semimarkov", task="segments", inputs="inferred", data="breakfast",
        variant=None, folds=[1], sample=0, seed=1, futures=2, length="given", samples=8,
    )  # fmt: skip
    assert result.headline == result.scores["moc"] > 0
    assert "best_moc" in result.scores
    assert len(result.rows[0].interval()) == 2
    quick = {"model": "persistence", "folds": [1], "length": "hidden"}

    def ones(data):
        stream = nextact.Stream(np.arange(1, 13) / 2, np.ones((12, 2)))
        return nextact.Dataset(
            nextact.Episode(e.id, e.segments, e.duration, streams={"ones": stream})
            for e in data.values()
        )

    for options in ({"features": "breakfast/features", "streams": ["i3d"]}, {"features": ones}):
        assert nextact.bench("breakfast", **quick, **options).to_dict()["inputs"] == "features"

    class Milk:
        def plan(self, first, last, steps, goal):
            return [first, "pour_milk" if goal else "SIL", last]

    plans = nextact.bench("breakfast", model=Milk(), task="planning", steps=3, give_goal=True)
    assert plans.scores["success"] == 50
    setup = prepare("breakfast", validate=3, folds=[1], length="given")
    assert isinstance(setup, Setup)
    assert len(setup.run(["semimarkov"], {"samples": 8}).rows[0].folds) == 3
    setup.write_queries("queries.jsonl")
    assert len(Path("queries.jsonl").read_text().splitlines()) == 1 + 6 * 2


def test_benchmark_commands(run, breakfast):
    line = "bench breakfast --model markov --fold 1 --length given --json -o result.tex"
    assert json.loads(run(line))["queries"] == 4
    run("bench breakfast --inputs features --write-queries queries.jsonl")
    header, *queries = map(json.loads, Path("queries.jsonl").read_text().splitlines())
    assert (header["format"], header["form"]) == ("nextact-queries", "timeline")
    answers = [{"id": q["id"], "segments": [["pour_milk", q["now"], 7]]} for q in queries]
    write("answers.jsonl", map(json.dumps, answers))
    scored = json.loads(run("score breakfast answers.jsonl --inputs features --json"))
    assert 0 < scored["headline"] < 100


def test_submissions(run, ek100):
    with pytest.warns(match="true past labels"):
        write_submission("ek100", "val.json", predict_submission("ek100", "markov"))
    scores = score_submission("ek100", "val.json").scores
    assert check_submission("ek100", "val.json").scores == scores
    assert scores["action_recall5"] == 100
    run("submit ek100 --model markov --sls 1 4 3 -o entry.json")
    assert "valid" in run("submit ek100 entry.json")
    entry = json.loads(Path("entry.json").read_text())
    ids = list(entry["results"])
    np.savez("scores.npz", ids=ids, verb=np.zeros((12, 97)), noun=np.zeros((12, 300)))
    assert "valid" in run("submit ek100 --predictions scores.npz -o val.json")
    del entry["results"][ids[0]]
    write("entry.json", [json.dumps(entry)])
    with pytest.raises(WrongIdsError) as caught:
        check_submission("ek100", "entry.json")
    assert caught.value.ids["missing"] == ids[:1]


@pytest.mark.slow
def test_video(run, clips):
    run("extract clips/ -o features/ --encoder tiny --rate 4")
    assert read_features(next(Path("features").glob("a.*"))).duration == pytest.approx(4)
    run("fit steps.csv --features features/ -o copied.nextact")
    run("fit steps.csv --videos clips/ --encoder tiny -o station.nextact")
    for saved in ("copied", "station"):
        answer = json.loads(run(f"predict {saved}.nextact clips/a.mp4 --at 1 --json"))
        assert answer["current"][0]["action"] == "red"
    assert len(run("live station.nextact clips/a.mp4 --render out.mp4").splitlines()) == 16
    model = nextact.load("station.nextact")
    episode = video_episode("clips/a.mp4", model.schema, until=1)
    assert model.forecast(episode.until(1)).next_action().action.top(1)[0][0] == "green"
    ticks = follow_video(Session(model, alerts=[Alert("green", lead=1)]), "clips/a.mp4")
    assert any(tick["alerts"][0]["fired"] for tick in ticks)
    data = attach_videos(nextact.read("steps.csv"), "clips/", encoder="tiny")
    assert len(data["a"].streams["video"].times) == 16
    write_report(nextact.read("steps.csv"), "report.html", videos="clips/", folds=2, sample=5)
    assert "video/mp4" in Path("report.html").read_text()


@pytest.mark.network
def test_video_with_a_downloaded_model(clips):
    first = nextact.Dataset([nextact.read("steps.csv")["a"]])
    stream = attach_videos(first, "clips/")["a"].streams["video"]
    # The changelog tells of the wider row, which ends with the manual's 768 values.
    assert (stream.values.shape, stream.description.parts[-1]) == ((16, 1598), ("scene", 1152))


READING = (
    "--columns action=Task,start=2 --fps 30 --unit ms --decimal comma --date-order dmy "
    "--tier a --tier b --subject a --subject b --sheet a --encoding cp1250"
)
FEATURES = "--features a=rgb/ --rate 15 --lookahead 0 --layout time-first --trim"
VIDEOS = "--videos clips/ --encoder tiny --rate 4"
SCORING = "--model markov --model futr --set epochs=2 --folds 2 --sample 0 --seed 1 --json"
SPLIT = (
    "--task planning --inputs labels+features --data d --variant v --fold 1 --fold 2 --validate 3 "
    "--sample 9 --seed 1 --steps 4 --futures 2 --length given --give-goal --format latex -o r.tex"
)
LINES = [
    f"inspect absent {READING} --until-next --videos clips/ --json",
    f"fit absent {READING} --instants {FEATURES} -o m.nextact --model futr --set preset=paper",
    f"predict absent steps.csv {READING} --until-next --encoder tiny",
    f"evaluate absent {READING} --instants {FEATURES} {SCORING} --task goal --task planning",
    f"evaluate absent {VIDEOS}",
    f"report absent {READING} {FEATURES} {SCORING} -o r.html --task goal --alert cut --lead 5",
    f"report absent {VIDEOS} -o r.html --episodes 3 --no-clips",
    "extract absent --fps 30",
    "live absent new.mp4 --realtime --fps 30 --give-up 5 --encoder tiny --stale-after 2 "
    "--confidence 0.6 --last-action pack --alert cut --lead 5 --threshold 0.5",
    f"bench absent {SPLIT} --model markov --model avt --set fusion=gate --stream a --stream b",
    "bench absent --features rgb/ --rate 15 --length both",
    "bench absent --videos clips/ --length hidden",
    f"score absent answers.jsonl {SPLIT} --favour-rare",
    "submit absent --predictions answers.jsonl --favour-rare --json -o val.json",
    "submit absent --model rulstm --set epochs=2 --stream rgb --split test -o test.json",
    "submit absent --model rulstm --features rgb/ -o val.json",
    "submit absent --model rulstm --videos clips/ -o val.json",
    "download absent --data d --mirror http://localhost",
]


@pytest.mark.parametrize("line", LINES, ids=[line.split()[0] for line in LINES])
def test_the_other_flags_parse(cli, line):
    """A line that parses gets as far as its missing input; with an unknown flag it does not."""
    status, _, err = cli(*line.split())
    assert (status, "absent" in err) == (2, True), err
    status, _, err = cli(*line.split(), "--no-such-flag")
    assert (status, "absent" in err) == (2, False), err
