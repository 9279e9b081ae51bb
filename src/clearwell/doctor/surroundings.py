"""Checks what a run uses besides its connectors: the run store, alerts and collectors."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from clearwell.common import memory, settings
from clearwell.common.errors import ClearwellError, missing_extra
from clearwell.connectors import Finding
from clearwell.model.scheduling import FUNCTION_PREFIX, SchedulingOptions
from clearwell.monitoring import alerts, monitored
from clearwell.runs.storage.bucket import Bucket
from clearwell.runs.storage.store import require_key


def check_run_store(working_dir: str | os.PathLike[str] | None) -> Iterator[Finding]:
    """Check that runs can be kept, and make no folder for them."""
    home, url = settings.home(working_dir), settings.bucket_url(working_dir)
    local = Finding.of_folder(home / "runs")
    if local.status != "ok":
        hint = "To keep runs elsewhere, pass --working-dir or set CLEARWELL_HOME."
        yield replace(local, message=f"{local.message} {hint}")
    elif not url:
        yield Finding("ok", f"Runs can be kept in {home}.")
    if url:
        try:
            require_key()
        except ClearwellError as error:
            yield Finding.of_error(error)
        if Bucket(url).try_writing():
            yield Finding("ok", f"Runs can be kept in {url}.")
        else:
            yield Finding("unchecked", f"{url} can be read. Only a run shows if it may be written.")


def check_alerts(options: SchedulingOptions) -> Iterator[Finding]:
    """Check that each address has its settings. A run goes on without an alert that fails."""
    recipients = dict.fromkeys((*options.on_success, *options.on_failure))
    for address in recipients:
        try:
            if not address.startswith(FUNCTION_PREFIX):
                alerts.check_address(address)
        except ClearwellError as error:
            yield Finding("warning", f"An alert could not be sent: {error.problem}", error.code)
    if recipients:
        yield Finding("unchecked", "No alert was sent, so it is not known whether one arrives.")


def check_environment() -> Iterator[Finding]:
    """Check the variables that cap memory and that turn on a collector."""
    for extra, variables in monitored.ADDRESS_VARIABLES.items():
        if variable := next(filter(os.environ.get, variables), None):
            try:
                import_module(f"{monitored.__package__}.{extra}")
            except ImportError:
                error = missing_extra(extra, f"Sending to {variable}")
                yield replace(Finding.of_error(error), status="warning")
            else:
                yield Finding("unchecked", f"Nothing was sent to the collector in {variable}.")
    memory.share_of_usual_sizes()
