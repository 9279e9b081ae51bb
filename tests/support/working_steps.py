"""Row steps in the habits of everyday data work, with no thought for the translator.

Like those in `cleaning_steps`, they were written for this project, not collected from users.
"""

import calendar
import hashlib
import logging
import math
import re
import string
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl

from clearwell import DropRowException

log = logging.getLogger(__name__)

NULLS = {"", "n/a", "na", "null", "none", "-"}
REQUIRED = frozenset({"id", "email"})
KEEP = {"id", "name", "email"}
DROP = ["notes", "tags"]
RENAMES = {"qty": "quantity", "zip": "postcode"}
REGIONS = {"US": {"name": "Americas", "tax": 0.07}, "DE": {"name": "Europe", "tax": 0.19}}
BANDS = [(0, "free"), (10, "low"), (100, "mid")]
ADDRESS = re.compile(r"(?P<number>\d+)\s+(?P<street>.+)")
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

ROWS = pl.DataFrame(
    [
        {
            "id": at + 1,
            "name": name,
            "email": email,
            "phone": phone,
            "address": address,
            "country": country,
            "zip": code,
            "price": price,
            "amount": [12.5, 0.0, 250.0, -3.25][at],
            "qty": [3, 1, 12, 7][at],
            "day": day,
            "stamp": stamp,
            "epoch": 1_700_000_000 + 86_461 * at,
            "born": date(1980 + 7 * at, 1 + 3 * at, 28),
            "file": ["a/b/report.final.CSV", "x.txt", "readme", "in/2024.json"][at],
            "tags": ["red; Blue ;green", "one", "", "a;;b"][at],
            "notes": [" ok ", "N/A", None, "call, then mail!"][at],
        }
        for at, (name, email, phone, address, country, code, price, day, stamp) in enumerate(
            zip(
                ["ann lee", "  BO  van der BERG ", "Cher", "Doe, John"],
                ["Ann@Example.com ", "bo@mail.example.org", "none", "j@example.net"],
                ["(555) 123-4567", "+1 555 987 6543", "12345", "555.000.1111"],
                ["12 Main St", "7 Long Road, Flat 2", "unknown", "100 High Way"],
                ["US", "DE", "FR", "US"],
                ["2134", "10115", "75001", "90210-1234"],
                ["$1,250.50", "12.00", "(3.10)", "$7.25"],
                ["2024-01-31", "02/29/2024", "15 Mar 2024", "2024-12-01"],
                [f"2024-0{month}-11T10:20:30Z" for month in (1, 2, 3, 4)],
                strict=True,
            )
        )
    ]
)


def strip_all(row):
    return {k: v.strip() if isinstance(v, str) else v for k, v in row.items()}


def blank_to_none(row):
    for key, value in list(row.items()):
        if isinstance(value, str) and value.strip().lower() in NULLS:
            row[key] = None
    return row


def require_fields(row):
    missing = [name for name in sorted(REQUIRED) if not row.get(name)]
    if missing:
        raise DropRowException(f"missing {', '.join(missing)}")
    return row


def require_any_order(row):
    if not all(row.get(name) for name in REQUIRED):
        raise DropRowException("incomplete")
    return row


def keep_some(row):
    return {key: value for key, value in row.items() if key in KEEP}


def drop_some(row):
    for key in list(row.keys()):
        if key in DROP:
            del row[key]
    return row


def rename(row):
    return {RENAMES.get(key, key): value for key, value in row.items()}


def digits_by_loop(row):
    row["phone"] = "".join(c for c in row["phone"] if c.isdigit())
    return row


def digits_by_filter(row):
    digits = "".join(filter(str.isdigit, row["phone"]))
    row["phone"] = digits[-10:] if len(digits) >= 10 else None
    return row


def number_by_characters(row):
    row["price"] = float("".join([ch for ch in row["price"] if ch in "0123456789.-"]))
    return row


def has_digit(row):
    row["numbered"] = any(ch.isdigit() for ch in row["address"])
    return row


def capitalize_words(row):
    row["name"] = " ".join(word.capitalize() for word in row["name"].split())
    return row


def initials(row):
    row["initials"] = "".join(part[0].upper() for part in row["name"].split())
    return row


def tidy_tags(row):
    tags = [tag.strip().lower() for tag in row["tags"].split(";") if tag.strip()]
    row["tags"] = "|".join(tags)
    row["tag_count"] = len(tags)
    return row


def first_and_last(row):
    first, *rest = row["name"].split()
    row["first"], row["last"] = first, " ".join(rest)
    return row


def surname_first(row):
    if "," in row["name"]:
        last, first = [part.strip() for part in row["name"].split(",", 1)]
        row["name"] = f"{first} {last}"
    return row


def surname_by_map(row):
    if "," in row["name"]:
        row["last"], row["first"] = map(str.strip, row["name"].split(","))
    return row


def extension(row):
    row["kind"] = row["file"].rsplit(".", 1)[-1].lower() if "." in row["file"] else None
    return row


def base_name(row):
    row["file"] = row["file"].rpartition("/")[2]
    return row


def domain(row):
    row["domain"] = row["email"].strip().lower().split("@")[-1]
    return row


def address_parts(row):
    match = ADDRESS.match(row["address"])
    if match:
        row["number"], row["street"] = match.groups()
    return row


def address_fields(row):
    if match := ADDRESS.match(row["address"]):
        row.update(match.groupdict())
    return row


def split_on_any(row):
    row["head"] = re.split(r"[,;]\s*", row["address"])[0]
    return row


def no_punctuation(row):
    row["notes"] = (row["notes"] or "").translate(NO_PUNCTUATION)
    return row


def old_format(row):
    row["code"] = "%s-%05d" % (row["country"], row["id"])  # noqa: UP031
    return row


def mask_phone(row):
    row["phone"] = "*" * (len(row["phone"]) - 4) + row["phone"][-4:]
    return row


def is_amount(row):
    row["plain"] = row["price"].replace(".", "", 1).isdigit()
    return row


def iso_stamp(row):
    row["stamp"] = datetime.fromisoformat(row["stamp"].replace("Z", "+00:00"))
    return row


def zulu_stamp(row):
    row["stamp"] = datetime.strptime(row["stamp"], "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=UTC)
    return row


def from_epoch(row):
    row["seen"] = datetime.fromtimestamp(row["epoch"], tz=UTC)
    return row


def any_date(row):
    for form in ("%Y-%m-%d", "%m/%d/%Y", "%d %b %Y"):
        try:
            row["day"] = datetime.strptime(row["day"], form).date()
            break
        except ValueError:
            continue
    return row


def week_and_quarter(row):
    row["week"] = row["born"].isocalendar()[1]
    row["quarter"] = f"Q{(row['born'].month - 1) // 3 + 1}"
    row["monday"] = row["born"] - timedelta(days=row["born"].weekday())
    return row


def month_end(row):
    born = row["born"]
    row["month_end"] = born.replace(day=calendar.monthrange(born.year, born.month)[1])
    return row


def boxes(row):
    row["boxes"], row["loose"] = divmod(row["qty"], 5)
    return row


def regional_tax(row):
    region = REGIONS.get(row["country"], {})
    row["region"] = region.get("name", "Other")
    row["tax"] = round(row["amount"] * region.get("tax", 0), 2)
    return row


def band(row):
    row["band"] = next((label for top, label in BANDS if row["amount"] <= top), "high")
    return row


def by_match(row):
    match row["country"]:
        case "US" | "CA":
            row["zip"] = row["zip"][:5].zfill(5)
        case "DE":
            row["zip"] = f"D-{row['zip']}"
        case _:
            row["zip"] = None
    return row


def exact_price(row):
    row["price"] = Decimal(row["price"].strip("$()").replace(",", ""))
    return row


def logged(row):
    if row["amount"] < 0:
        log.warning("negative amount in order %s", row["id"])
    row["size"] = math.log10(abs(row["amount"]) + 1)
    return row


def surrogate_key(row):
    row["key"] = hashlib.md5(f"{row['id']}|{row['email']}".encode()).hexdigest()
    return row


STEPS = [each for each in list(globals().values()) if getattr(each, "__module__", "") == __name__]
