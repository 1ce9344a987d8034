import pickle

import numpy as np

from nextact import ContextSeries, Episode
from nextact.models.leak_guard import LeakGuard

PAN = ContextSeries([0, 20, 40], ["cold", "hot", "burnt"])
LATE = ContextSeries([50], [1.0])
EPISODE = Episode(
    "e", [("fry", 0, 60)], subject="A", context={"room": 2, "pan": PAN, "late": LATE, "no": None}
)


def history(past):
    return {name: (s.times.tolist(), s.values) for name, s in past.context_history.items()}


def test_a_past_knows_its_subject_and_what_held_earlier():
    cut = EPISODE.until(30)
    copies = cut.replace(segments=None), pickle.loads(pickle.dumps(cut)), LeakGuard().copy(cut)
    for past in (cut, *copies):
        assert (past.subject, past.context) == ("A", {"room": 2, "pan": "hot"})
        assert history(past) == {"room": ([0], (2,)), "pan": ([0, 20], ("cold", "hot"))}
        assert past.context_history["pan"].at(100) == "hot"


def test_replacing_the_context_replaces_its_history():
    assert history(EPISODE.until(30).replace(context={"pan": "wet"})) == {"pan": ([0], ("wet",))}
    assert history(EPISODE.until(30).replace(context=None)) == {}


def test_a_cut_is_a_view_and_its_copies_hold_nothing_later():
    past = EPISODE.until(30)
    assert np.shares_memory(past.context_history["pan"].times, PAN.times)
    guarded = LeakGuard().copy(past).context_history["pan"]
    assert not np.shares_memory(guarded.times, PAN.times)
    assert "burnt" not in repr(vars(guarded))
    assert b"burnt" not in pickle.dumps(past)


def test_an_earlier_now_cuts_the_context_and_the_others():
    dated = EPISODE.replace(origin=0.0)
    past = dated.until(45).replace(others={"B": dated.until(45)}).replace(now=10)
    for each in (past, past.others["B"]):
        assert (each.context["pan"], history(each)["pan"]) == ("cold", ([0], ("cold",)))
    assert past.others["B"].clock == dated.clock_at(10)
