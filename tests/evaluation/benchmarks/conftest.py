import numpy as np
import pytest

from nextact import datasets


@pytest.fixture(scope="session")
def kitchen(tmp_path_factory):
    """Simulated episodes in Breakfast's layout, with features and recognised labels."""
    folder = tmp_path_factory.mktemp("breakfast")
    for name in ("groundTruth", "splits", "features"):
        (folder / name).mkdir()
    data = datasets.simulate(16)
    actions = ["SIL", *(name.replace(" ", "_") for name in data.vocabulary)]
    (folder / "mapping.txt").write_text("".join(f"{n} {a}\n" for n, a in enumerate(actions)))
    videos = {}
    for number, episode in enumerate(data.values()):
        frames = np.zeros(round(episode.duration), dtype=int)
        for action, start, end in episode.segments:
            frames[round(start) : round(end)] = 1 + data.vocabulary.index[action]
        name = f"P{number // 2:02d}_cam{number % 2}_{episode.goal}"
        videos[name] = [actions[frame] for frame in frames]
        (folder / f"groundTruth/{name}.txt").write_text("\n".join(videos[name]))
        np.save(folder / f"features/{name}.npy", np.eye(len(actions), dtype=np.float32)[frames].T)
    for fold in (1, 2, 3, 4):
        test = list(videos)[4 * fold - 4 : 4 * fold]
        for side, names in (("test", test), ("train", [v for v in videos if v not in test])):
            listed = "".join(f"{name}.txt\n" for name in names)
            (folder / f"splits/{side}.split{fold}.bundle").write_text(listed)
        for share, mistake in ((0.2, "pack_lamp"), (0.3, "pack_fan")):
            decoded = folder / f"decoded/split{fold}/obs-{share}"
            decoded.mkdir(parents=True)
            for name in test:
                frames = int(share * len(videos[name]))
                (decoded / f"{name}.txt").write_text(f"{mistake}\n" * frames)
    return folder
