"""The data, and what a target may hold. It is plain Python, and uses nothing of Clearwell.

A table is a sorted list of rows, each a tuple of text, or None if there is no such table.
"""

COLUMNS = ["id", "amount", "code", "name", "twice"]
CODES = "abcde"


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
    amount = number * 3 + {"old": 1, "first": 2, "edited": 2 + (number % 50 == 0)}[edition]
    bad = edition != "old" and number % 17 == 0
    return {"id": number, "amount": "n/a" if bad else str(amount), "code": CODES[number % 5]}


def names(edition):
    return {code: f"{edition}-{code}" for code in CODES}


def cleaned(source, lookup):
    """The rows that the pipeline makes."""
    return [
        (str(id), amount, code, lookup[code], str(2 * int(amount)))
        for id, amount, code in map(dict.values, source)
        if amount != "n/a"
    ]


def after_load(old, mode, source, lookup):
    """What a table that held `old` holds after one whole load."""
    rows, old = cleaned(source, lookup), [(*row, None)[: len(COLUMNS)] for row in old or ()]
    loaded = {row[0] for row in rows}
    rejected = {str(each["id"]) for each in source} - loaded
    kept = {
        "append": old,
        "upsert": [row for row in old if row[0] not in loaded],
        "sync": [row for row in old if row[0] in rejected],
    }
    return in_order([*kept.get(mode, ()), *rows])


def in_order(rows):
    texts = [tuple(None if cell is None else str(cell) for cell in row) for row in rows]
    return sorted(texts, key=repr)


def require_one_of(found, allowed, when):
    if found not in allowed:
        raise Wrong(f"{when}, it has {_told(found)}, not {' or '.join(map(_told, allowed))}")


def require_no_strange_row(found, allowed, when):
    """The most that can be asked, in mid-load, of a target with no transactions."""
    known = {row for table in allowed for row in table or ()}
    if not known.issuperset(found or ()) or (allowed[0] and not found):
        raise Wrong(f"{when}, it has {_told(found)}, which are neither old nor new")


def _told(table):
    if table is None:
        return "no table"
    return f"{len(table)} rows ({len(set(table))} distinct, the last {table[-1:]})"
