"""The page as one string: template, style, scripts and data."""

import base64
import hashlib
import json
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from nextact.explain import Influence
from nextact.report import diagnostics
from nextact.report.procedure import procedures
from nextact.report.replay import DEPTH, Replay
from nextact.report.study import Study
from nextact.report.verdict import Verdict
from nextact.utils.text import printable

SCRIPTS = ("common.js", "charts.js", "procedure.js", "timeline.js", "viewer.js", "main.js")


def page_html(study: Study, verdict: Verdict, replays: Sequence[Replay], title: str) -> str:
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    script = "\n".join(map(_asset, SCRIPTS))
    return Template(_asset("page.html")).substitute(
        policy=_policy(plotly, script),
        title=_text(title or "Held-out forecasts"),
        style=_asset("page.css") + _asset("viewer.css"),
        badge='<span class="badge">Simulated data</span>' * study.data.simulated,
        setting=_text(f"{study.subject.model} on {study.result.title}"),
        headline=_text(verdict.headline),
        sentences=_text(" ".join(verdict.sentences)),
        figures="".join(
            f"<li><strong>{_text(number)}</strong> {_text(words)}</li>"
            for number, words in verdict.figures
        ),
        tables=study.result._repr_html_(),
        data=_json(_data(study, replays)),
        plotly=plotly,
        script=script,
    )


def _data(study: Study, replays: Sequence[Replay]) -> dict[str, Any]:
    row = study.next_action
    explanations = [each for replay in replays for each in replay.explanations.values()]
    influence = Influence.of(explanations, DEPTH[study.subject.inputs])
    return {
        "heldOut": sum(len(scores.fold.test) for scores in study.subject.folds),
        "unit": "held-out part" if study.subject.folds[0].fold.start else "held-out episode",
        "inputs": study.subject.inputs,
        "episodes": [replay.record() for replay in replays],
        "leadTimes": diagnostics.lead_times(study),
        "calibration": row and diagnostics.calibration(row),
        "coverage": row and diagnostics.coverage(row),
        "confusions": row and (diagnostics.confusions(row) or None),
        "procedures": row and (procedures(row) or None),
        "influence": vars(influence) if influence.sizes else None,
    }


def _policy(*scripts: str) -> str:
    """Only these scripts run, and nothing is fetched. Plotly sets its styles inline."""
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; "
        "img-src data:; media-src blob:; base-uri 'none'; form-action 'none'"
    )


def _json(data: Any) -> str:
    """With no "<", no text can close the element that holds it."""
    text = json.dumps(_tidied(data), separators=(",", ":"), allow_nan=False)
    return text.replace("<", r"\u003c")


def _tidied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tidied(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_tidied, value))
    if isinstance(value, float):
        return round(value, 6)
    return printable(value) if isinstance(value, str) else value


def _text(text: str) -> str:
    return escape(printable(text))


def _asset(name: str) -> str:
    return (files("nextact.report") / "assets" / name).read_text("utf-8")
