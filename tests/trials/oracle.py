"""The data, and what a target may hold. It is plain Python, and uses nothing of Clearwell.

A table is a sorted list of rows, or None if there is no such table. A row is a dict of text.
"""

from decimal import Decimal

CODES = "abcde"
RETIRED_CODE = "z"
"""Only the first few rows have it, so a load that replaces groups must leave those."""


class Wrong(AssertionError):
    """A trial has found a fault."""


def records(edition):
    """The source: as it was for the `old` load, as the trial `first` finds it, or `edited`."""
    ids = {"old": range(100), "first": range(50, 350), "edited": range(50, 380)}[edition]
    return [_record(number, edition) for number in ids]


def growing_records(edition):
    """As `records`, for a source that only ever gains rows."""
    return [_record(number, "first") for number in range(records(edition)[-1]["id"] + 1)]


def _record(number, edition):
    changes = {"old": number % 3 > 0, "first": 0, "edited": 2 * (number % 50 == 0)}
    bad = edition != "old" and number % 17 == 0
    amount = "n/a" if bad else str(number * 4 + changes[edition])
    return {
        "id": number,
        "amount": amount,
        "code": RETIRED_CODE if number < 9 else CODES[number % 5],
    }


def items_of(row):
    """The children of an order: none, one or two, which change whenever its amount does."""
    count = int(row["amount"]) % 3 if row["amount"] != "n/a" else 1
    return [{"sku": f"{row['id']}-{row['amount']}-{place}"} for place in range(count)]


def names(edition):
    """The lookup. Most of its names stay, so that a load has rows to leave alone."""
    return {code: f"{edition if code == 'a' else 'the'}-{code}" for code in CODES + RETIRED_CODE}


def cleaned(source, lookup, fraction=0):
    """The rows that the pipeline makes. With no `lookup`, they have no name."""
    return [
        {
            **record,
            **({"name": lookup[record["code"]]} if lookup else {}),
            "twice": 2 * int(record["amount"]) + fraction,
        }
        for record in source
        if record["amount"] != "n/a"
    ]


def after_load(old, mode, rows, spared=()):
    """What a table that held `old` holds after one whole load of `rows`.

    `spared` has the ids that the load must not take for missing, such as those of rejected rows.
    """
    rows, spared = in_order(rows), set(map(str, spared))
    old = with_columns(old, rows[0]) or []
    loaded = {row["id"]: row for row in rows}
    if mode == "history":
        return _history(old, loaded, spared)
    groups = {row["code"] for row in rows}
    kept = {
        "append": old,
        "upsert": [row for row in old if row["id"] not in loaded],
        "sync": [row for row in old if row["id"] in spared and row["id"] not in loaded],
        "replace groups": [row for row in old if row["code"] not in groups],
    }
    return in_order([*kept.get(mode, ()), *rows])


def _history(old, loaded, spared):
    new = {key: {**row, "version": "current"} for key, row in loaded.items()}
    versions = []
    for row in old:
        is_spared = row["id"] in spared and row["id"] not in loaded
        if row == new.get(row["id"]):
            del new[row["id"]]
        elif not is_spared:
            row = {**row, "version": "closed"}
        versions.append(row)
    return in_order([*versions, *new.values()])


def as_versions(rows):
    """Put `version` in place of a history's times, once those have proved to be in sequence."""
    ended = {}
    for row in sorted(rows, key=lambda row: row["valid_from"]):
        start, end = row["valid_from"], row["valid_to"]
        if ended.get(row["id"], start) != start or (end is not None and end <= start):
            raise Wrong(f"A version does not begin where the one before it ends: {row}")
        ended[row["id"]] = end
    return [
        {name: cell for name, cell in row.items() if not name.startswith("valid_")}
        | {"version": "current" if row["valid_to"] is None else "closed"}
        for row in rows
    ]


def require_children(parents, children):
    expected = [
        {"_parent_id": row["id"], "_position": place, **item}
        for row in parents or ()
        for place, item in enumerate(items_of(row))
    ]
    require_one_of(children or [], [in_order(expected)], "For its parents' children")


def with_columns(table, columns):
    """The table with nulls in those of the columns that it lacks."""
    return table and in_order(dict.fromkeys(columns) | row for row in table)


def in_order(rows):
    texts = [{name: _text(row[name]) for name in sorted(row)} for row in rows]
    return sorted(texts, key=repr)


def _text(cell):
    if isinstance(cell, float | Decimal):
        return str(float(cell)).removesuffix(".0")
    return None if cell is None else str(cell)


def require_one_of(found, allowed, when):
    if found not in allowed:
        nearest = min(allowed, key=lambda table: len(_set_of(table) ^ _set_of(found)))
        raise Wrong(
            f"{when}, it has {_told(found)}, not {' or '.join(map(_told, allowed))}. "
            f"Surplus: {sorted(_set_of(found) - _set_of(nearest))[:2]}. "
            f"Missing: {sorted(_set_of(nearest) - _set_of(found))[:2]}."
        )


def require_no_strange_row(found, allowed, when):
    """The most that can be asked, in mid-load, of a target with no transactions."""
    known = set().union(*map(_set_of, allowed))
    if not known.issuperset(_set_of(found)) or (allowed[0] and not found):
        raise Wrong(f"{when}, it has {_told(found)}, which are neither old nor new")


def _set_of(table):
    return set(map(repr, table or ()))


def _told(table):
    return "no table" if table is None else f"{len(table)} rows ({len(_set_of(table))} distinct)"
