"""Dates and timedeltas go in wherever seconds do, and answers come out as dates."""

import json
import pickle
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Forecaster, InputError, SampledForecast, ScoredForecast, Task
from nextact.forecasts import Futures, Time
from nextact.forecasts.display import forecast_text
from nextact.tasks import Anchored, FutureSegments, NextAction, Occurs, PerFrame, Sequences

HOUR = timedelta(hours=1)
BERLIN = ZoneInfo("Europe/Berlin")
NOON = datetime(2024, 3, 10, 12)
DAY = Episode(
    "day",
    [("work", 0, 25_200), ("cook", 27_000, 30_600), ("sleep", 36_000, 64_800)],
    origin=NOON.replace(tzinfo=UTC).timestamp(),
)
EVENING = datetime(2024, 3, 10, 18, 30)
# The clocks go forward at 02:00 on its second day.
SPRING = DAY.replace(origin=datetime(2024, 3, 30, 12, tzinfo=BERLIN).timestamp(), timezone=BERLIN)


class Certain(Forecaster):
    """Knows nothing of dates, and forecasts the rest of `DAY`."""

    def forecast(self, past, *, goal=None, ends_at=None):
        self.check(past, goal, ends_at)
        actions = self.schema.actions.encode(DAY.segments.actions)[None]
        starts, ends = (t[None] - past.now for t in (DAY.segments.starts, DAY.segments.ends))
        futures = Futures(actions, starts, ends, np.ones(1), ends[:, -1])
        return SampledForecast(self.schema, past.now, futures, ends_at=ends_at)


@pytest.fixture(scope="module")
def model():
    return nextact.fit(Dataset([DAY]), Certain)


def test_an_episode_is_cut_at_a_date_or_a_timedelta():
    for moment in (EVENING, EVENING.replace(tzinfo=UTC), 6.5 * HOUR, np.timedelta64(390, "m")):
        assert (DAY.until(moment).now, DAY.until(moment).clock) == (23_400, EVENING)
    assert DAY.until(NOON).now == 0
    assert DAY.until(NOON + 18 * HOUR).now == DAY.duration


def test_a_date_is_local_unless_it_has_a_zone():
    assert SPRING.until(datetime(2024, 3, 31, 4)).now == 15 * 3600
    assert SPRING.until(datetime(2024, 3, 31, 4, tzinfo=BERLIN)).now == 15 * 3600
    assert SPRING.until(datetime(2024, 3, 31, 2, tzinfo=UTC)).now == 15 * 3600


def test_a_date_is_local_in_a_log_whose_offset_changes(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "episode,action,start,end\n"
        "a,work,2024-03-30T12:00:00+01:00,2024-03-30T20:00:00+01:00\n"
        "a,sleep,2024-03-31T03:30:00+02:00,2024-03-31T09:00:00+02:00\n"
    )
    assert nextact.read(path)["a"].until(datetime(2024, 3, 31, 4)).now == 15 * 3600


@pytest.mark.parametrize(
    ("episode", "date", "message"),
    [
        (DAY.replace(origin=None), EVENING, "has no dates"),
        (DAY, NOON - HOUR, "runs from Sun 2024-03-10 12:00:00 to Mon 2024-03-11 06:00:00"),
        (DAY, NOON + 19 * HOUR, "is outside"),
        (DAY, EVENING.replace(tzinfo=timezone(HOUR)), "have no time zone"),
    ],
)
def test_a_date_that_cannot_be_placed_is_refused(episode, date, message):
    with pytest.raises(InputError, match=message):
        episode.until(date)


def test_an_unfinished_episode_goes_on_after_its_last_record():
    assert DAY.replace(complete=False).until(NOON + 19 * HOUR).now == 19 * 3600


@pytest.mark.parametrize(
    "ask",
    [
        lambda f, t: f.at(t),
        lambda f, t: f.at_each([t, 2 * t]),
        lambda f, t: f.every(t, 3),
        lambda f, t: f.starting_at(t),
        lambda f, t: f.occurs(t),
        lambda f, t: f.segments(t, balanced=True),
        lambda f, t: f.full_summary(horizon=t),
        lambda f, t: f.remaining().within(6 * t),
    ],
)
@pytest.mark.parametrize("kind", [Certain, "prior"])
def test_a_timedelta_asks_what_its_seconds_do(kind, ask):
    forecast = nextact.fit(Dataset([DAY]), kind).forecast(DAY.until(EVENING))
    assert ask(forecast, 2 * HOUR) == ask(forecast, 7200.0)


def test_a_date_is_no_horizon(model):
    with pytest.raises(InputError, match="is a date"):
        model.forecast(DAY.until(EVENING)).at(EVENING)


def test_protocols_and_tasks_take_timedeltas():
    def made(t):
        protocols = Anchored((t,)), PerFrame((t,), t, t), NextAction(t), Sequences(every=t)
        return *protocols, Occurs(horizon=t), FutureSegments(horizon=t), Task("segments", horizon=t)

    assert made(HOUR) == made(3600.0)
    assert Task("short-term", offsets=(HOUR,)).offsets == (3600.0,)


def test_an_end_may_be_a_date_or_a_timedelta(model):
    past = DAY.until(EVENING)
    for end in (datetime(2024, 3, 11, 6), 18 * HOUR):
        assert model.forecast(past, ends_at=end).ends_at == 64_800
        assert model.forecast_many([past], ends_at=[end])[0].ends_at == 64_800
    with pytest.raises(InputError, match="cannot end at Sun 2024-03-10 12:00:00: now is Sun"):
        model.forecast(past, ends_at=NOON)


def test_answers_about_time_have_dates(model):
    forecast = model.forecast(DAY.until(EVENING))
    assert forecast.next_action().starts_in.date() == datetime(2024, 3, 10, 19, 30)
    assert forecast.time_until("sleep").date() == datetime(2024, 3, 10, 22)
    assert forecast.time_until("work").date() is None
    assert forecast.clock_at(36_000) == datetime(2024, 3, 10, 22)
    assert "11.5 h (Mon 2024-03-11 06:00:00)" in repr(forecast.remaining())
    assert "at Sun 2024-03-10 18:30:00" in repr(forecast)
    assert model.forecast(SPRING.until(0)).remaining().date().hour == 7


def test_a_plain_function_gets_dates_too():
    def soon(past):
        return ScoredForecast(Dataset([DAY]).schema, past.now, remaining=Time([60]))

    forecast = nextact.fit(Dataset([DAY]), soon).forecast(DAY.until(EVENING))
    assert pickle.loads(pickle.dumps(forecast)).remaining().date() == datetime(2024, 3, 10, 18, 31)


def test_summaries_and_text_show_dates(model):
    forecast = model.forecast(DAY.until(EVENING))
    summary = json.loads(json.dumps(forecast.full_summary(horizon=4 * HOUR)))
    assert (summary["time"], summary["clock"]) == (23_400, "2024-03-10T18:30:00.000")
    assert summary["start_date"]["median"] == "2024-03-10T19:30:00.000"
    assert summary["end_date"]["interval"] == ["2024-03-11T06:00:00.000"] * 2
    assert summary["dated_segments"][0]["start"] == summary["clock"]
    assert (summary["remaining"]["median"], summary["in_words"]["remaining"]) == (41_400, "11.5 h")
    text = forecast_text("day", summary)
    assert "day at Sun 2024-03-10 18:30:00" in text
    assert "60.0 min, about 19:30\n" in text
    assert "11.5 h, about Mon 2024-03-11 06:00\n" in text
    assert "18:30 to 19:00" in text
    assert "about 19:30" in forecast._repr_html_()


def test_without_a_clock_long_times_are_in_hours(model):
    summary = model.forecast(DAY.replace(origin=None).until(23_400)).full_summary(horizon=4 * HOUR)
    assert [summary[k] for k in ("clock", "start_date", "end_date", "dated_segments")] == [None] * 4
    text = forecast_text("day", summary)
    assert "day at 23400 s (6.5 h)" in text
    assert "6 h 30 min to 7 h 00 min" in text
