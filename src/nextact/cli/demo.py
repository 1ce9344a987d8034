"""nextact demo"""

from contextlib import suppress
from pathlib import Path

from nextact import models
from nextact.cli.output import OutputPath, print_text
from nextact.datasets import simulate
from nextact.forecasts.display import forecast_text
from nextact.readers.writers import write_segments
from nextact.report import write_report
from nextact.utils.files import check_writable


def run(*, output: OutputPath = Path("nextact-demo")) -> None:
    """Fit, forecast and report on a built-in simulated example.

    Args:
        output: The folder for the simulated log, the model and the report.
    """
    output.mkdir(parents=True, exist_ok=True)
    log, saved = output / "simulated.csv", output / "simulated.nextact"
    page = output / "report.html"
    for path in (log, saved, page):
        check_writable(path)
    data = simulate(episodes=60)
    write_segments(log, data)
    model = models.fit(data)
    model.save(saved)
    with suppress(BrokenPipeError):  # The report is written even if nobody reads on.
        print_text(
            f"Fitted on {len(data)} simulated episodes of an assembly station. For a new one:\n"
        )

        (episode,) = simulate(episodes=1, seed=1).values()
        past = episode.until(round(episode.duration * 0.3))
        print_text(forecast_text("A simulated unit", model.forecast(past).full_summary()))
        later = [segment for segment in episode.segments or () if segment.start > past.now]
        print_text(f"\nWhat the simulator did: {' > '.join(segment.action for segment in later)}")
    report = write_report(data, page, title="Assembly station", folds=2, sample=300, episodes=3)
    print_text(f"\nOn held-out simulated episodes:\n\n{report.verdict}")
    print_text(f"\nWrote {log}, {saved} and {page}. Open the page, or try:\n")
    print_text(f'  nextact predict {saved} --history "take metal base 0-5, fit motor 5-" --at 12')
    print_text(f"  nextact evaluate {log}")
