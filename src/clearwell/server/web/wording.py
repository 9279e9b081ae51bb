"""How pages spell moments and links."""

from __future__ import annotations

import time
from datetime import datetime
from urllib.parse import quote, urlencode

from markupsafe import Markup

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def link(*parts: object, **query: object) -> str:
    """A path of these parts, with those of the query that have a value."""
    path = "/" + "/".join(quote(str(part), safe="") for part in parts)
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def when(moment: datetime | float) -> Markup:
    """Such as `5 min ago` or `in 2 h`, with the exact time on hover."""
    stamp = moment.timestamp() if isinstance(moment, datetime) else moment
    ahead = stamp - time.time()
    unit, size = next((each for each in _UNITS if abs(ahead) >= each[1]), _UNITS[-1])
    length = f"{abs(ahead) / size:.0f} {unit}"
    text = f"in {length}" if ahead > 0 else f"{length} ago" if ahead <= -60 else "just now"
    exact = f"{datetime.fromtimestamp(stamp).astimezone():%Y-%m-%d %H:%M:%S %Z}"
    return Markup('<time title="{}">{}</time>').format(exact, text)
