"""The engine's one door to the translator, which may be switched off, or not be there at all."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import polars as pl

log = logging.getLogger(__name__)

Program = TypeVar("Program")

SWITCH = "CLEARWELL_TRANSLATE"
FAULT = "a fault in the translator"
POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def translate(make: Callable[[Any], Program]) -> Program | str:
    """What `make` builds with the translator package, or else why Python must do the work."""
    if os.environ.get(SWITCH, "").lower() in ("0", "off", "no", "false"):
        return f"{SWITCH} is off"
    if is_debugging():
        return "a debugger or a coverage tool is watching"
    try:
        import clearwell.translator as translator
    except ImportError:
        return "the translator is not available"
    try:
        return make(translator)
    except translator.Untranslatable as refusal:
        return str(refusal)
    except RecursionError:
        return "its code or its constants are nested too deeply"
    except Exception as error:
        return fault(error)


def fault(error: BaseException) -> str:
    """The reason to give when the translator itself fails. Python still gives the right result."""
    log.debug(FAULT, exc_info=error)
    return f"{FAULT} ({type(error).__name__})"


def is_debugging() -> bool:
    """Whether something is watching the user's lines run, as a debugger or a coverage tool does."""
    monitoring = getattr(sys, "monitoring", None)  # Python 3.12 and later
    if monitoring and any(
        map(monitoring.get_tool, (monitoring.DEBUGGER_ID, monitoring.COVERAGE_ID))
    ):
        return True
    return sys.gettrace() is not None or "pydevd" in sys.modules
