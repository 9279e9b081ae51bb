"""What has PostgreSQL write every value in full, whatever the role or the database has set."""

from __future__ import annotations

_SETTINGS = {
    "extra_float_digits": "3",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
}


def for_session() -> str:
    """Write the statements that make the settings for as long as the connection lasts."""
    return "; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items())


def for_transaction(**others: str) -> str:
    """Write a query that makes the settings, and any others, until the transaction ends."""
    settings = (_SETTINGS | others).items()
    return "SELECT " + ", ".join(
        f"set_config('{name}', '{value}', true)" for name, value in settings
    )
