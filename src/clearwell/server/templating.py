"""The web app's templates, and how they spell moments and links."""

from __future__ import annotations

import time
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from markupsafe import Markup

import clearwell
from clearwell.common.durations import duration_text
from clearwell.common.redaction import may_be_secret
from clearwell.runs.report.rendering import templates_of

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def link(*parts: object, **query: object) -> str:
    """Make a path of these parts, with those of the query that have a value."""
    path = "/" + "/".join(quote(str(part), safe="") for part in parts)
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def run_link(run: Any, **query: object) -> str:
    """Make the link to the page of anything that has a `pipeline` and a `run_id`."""
    return link("runs", run.run_id, pipeline=run.pipeline, **query)


def run_api(run: Any, *parts: object, **query: object) -> str:
    """Make the path of one of a run's endpoints."""
    return link("api", "pipeline_runs", run.run_id, *parts, pipeline=run.pipeline, **query)


def clock(moment: datetime | str) -> str:
    """Spell a moment on the clocks of its own zone, as `Mon 04 Jan, 06:00 CET`."""
    try:
        moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    except ValueError:
        return str(moment)
    seconds = f":{moment:%S}" if moment.second else ""
    return f"{moment:%a %d %b, %H:%M}{seconds} {moment:%Z}".strip()


def when(moment: datetime | float) -> Markup:
    """Spell a moment as `5 min ago` or `in 2 h`, with the exact time on hover."""
    stamp = moment.timestamp() if isinstance(moment, datetime) else moment
    ahead = stamp - time.time()
    unit, size = next((unit for unit in _UNITS if abs(ahead) >= unit[1]), _UNITS[-1])
    length = f"{abs(ahead) / size:.0f} {unit}"
    text = f"in {length}" if ahead > 0 else f"{length} ago" if ahead <= -60 else "just now"
    exact = f"{datetime.fromtimestamp(stamp).astimezone():%Y-%m-%d %H:%M:%S %Z}"
    return Markup('<time title="{}">{}</time>').format(exact, text)


templates = templates_of(f"{__package__}.web")
templates.filters |= {"when": when, "clock": clock, "duration": duration_text}
templates.globals |= {
    "link": link,
    "may_be_secret": may_be_secret,
    "run_link": run_link,
    "run_api": run_api,
    "version": clearwell.__version__,
}
