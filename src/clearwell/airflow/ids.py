"""The ids that make Airflow's retry continue a run, and its clearing start another."""

from __future__ import annotations

from datetime import UTC
from typing import Any

import msgspec
import xxhash

from clearwell.redaction import names_secret


def append_id(context: Any, given: Any) -> str:
    """Names a task in one DAG run, however often it is retried or cleared.

    A mapped task is known by what it was `given`. Its index would not do: when the list is made
    again with a new item, the old ones may move, and one would land twice and another never.
    """
    instance = context["ti"]
    task = instance.task_id
    if loop := context.get("loop"):
        task += f"#{loop.index}"
    if instance.map_index is not None and instance.map_index >= 0:
        task += f"[{_digest(given)}]"
    return f"airflow/{instance.dag_id}/{task}/{instance.run_id}"


def run_id(context: Any, append: str, variables: dict[str, Any]) -> str:
    """Names the tries that a task has between two clearings.

    A clearing raises `max_tries` by the tries so far, unless `retries` is lowered as well. The DAG
    run's `clear_number` would not do, as it also counts other tasks' clearings. The start tells a
    DAG run from a deleted one with the same id. Other variables make another run, but a new token
    does not.
    """
    started = context["dag_run"].start_date.astimezone(UTC)
    allowance = context["ti"].max_tries, context["task"].retries
    lasting = {name: value for name, value in variables.items() if not names_secret(name)}
    return f"airflow-{started:%Y%m%d-%H%M%S}-{_digest([append, started, allowance, lasting])}"


def is_retry(context: Any) -> bool:
    """Whether there has been another try since the task was last cleared."""
    instance = context["ti"]
    return bool(instance.try_number > instance.max_tries - (context["task"].retries or 0) + 1)


def _digest(value: Any) -> str:
    plain = msgspec.to_builtins(value, enc_hook=str, str_keys=True)
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(plain, order="deterministic"))
