"""Row steps in the style of everyday cleaning code, written for this project.

They were written before the translator's subset was settled, and are not trimmed to fit it.
"""

import hashlib
import json
import math
import random
import re
import unicodedata
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from urllib.parse import urlparse

from clearwell import DropRowException, PipelineErrorException, WarningException, row_step

STATES = {"california": "CA", "new york": "NY", "texas": "TX"}
SUFFIXES = {" STREET": " ST", " AVENUE": " AVE", " ROAD": " RD"}
RATES = {"EUR": 1.08, "GBP": 1.27, "USD": 1}
REGIONS = {"DE": ("Europe", True), "FR": ("Europe", True), "US": ("Americas", False)}
MISSING = {"", "n/a", "na", "none", "-"}
TEXT_COLUMNS = ["name", "street", "city"]
BANDS = [(18, "minor"), (65, "adult")]
EMAIL = re.compile(r"^[\w.+-]+@[\w-]+\.[\w.]+$")
YEAR_END = date(2024, 12, 31)
VAT = 0.19

STEPS = []


def step(function):
    STEPS.append(row_step(function))
    return STEPS[-1]


def blank(value):
    return value is None or value.strip().lower() in MISSING


def clamp(value, low=0, high=100):
    return max(low, min(value, high))


# Addresses and people


@step
def tidy_city(row):
    row["city"] = row["city"].strip().title()
    return row


@step
def pad_zip(row):
    if row["zip"]:
        row["zip"] = row["zip"].split("-")[0].zfill(5)
    return row


@step
def state_code(row):
    state = (row.get("state") or "").strip()
    row["state"] = STATES.get(state.lower(), state.upper()) or None
    return row


@step
def shorten_street(row):
    street = row["street"].upper()
    for long, short in SUFFIXES.items():
        street = street.replace(long, short)
    row["street"] = street
    return row


@step
def one_line_address(row):
    row["address"] = ", ".join(part for part in (row["street"], row["city"], row["zip"]) if part)
    return row


@step
def flag_po_box(row):
    street = row["street"].lower().replace(".", "")
    row["po_box"] = street.startswith(("po box", "p o box"))
    return row


@step
def house_number(row):
    found = re.match(r"(\d+)\s+(.*)", row["street"] or "")
    if found:
        row["house"] = int(found.group(1))
        row["street"] = found.group(2)
    return row


@step
def split_name(row):
    if "," in row["name"]:
        last, first = row["name"].split(",", 1)
    else:
        first, _, last = row["name"].partition(" ")
    row["first"], row["last"] = first.strip(), last.strip()
    del row["name"]
    return row


@step
def collapse_spaces(row):
    for column in TEXT_COLUMNS:
        if row[column] is not None:
            row[column] = " ".join(row[column].split())
    return row


@step
def initials(row):
    row["initials"] = "".join(word[0].upper() for word in row["name"].split())
    return row


@step
def strip_accents(row):
    row["name"] = unicodedata.normalize("NFKD", row["name"]).encode("ascii", "ignore").decode()
    return row


@step
def check_email(row):
    email = row["email"].strip().lower()
    if not EMAIL.match(email):
        raise DropRowException(f"{email!r} is not an email address")
    row["email"] = email
    row["domain"] = email.split("@")[-1]
    return row


@step
def format_phone(row):
    digits = re.sub(r"\D", "", row["phone"] or "")
    if len(digits) == 11 and digits[0] == "1":
        digits = digits[1:]
    if len(digits) != 10:
        raise WarningException("the phone number does not have 10 digits")
    row["phone"] = f"({digits[:3]}) {digits[3:6]}-{digits[6:]}"
    return row


@step
def phone_digits(row):
    row["phone"] = "".join(c for c in row["phone"] if c.isdigit())
    return row


@step
def pseudonym(row):
    row["email"] = hashlib.sha256(row["email"].encode()).hexdigest()[:12]
    return row


@step
def site_host(row):
    row["host"] = urlparse(row["site"]).netloc
    return row


# Money


@step
def parse_amount(row):
    text = row["amount"].replace("$", "").replace(",", "").strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    row["amount"] = float(text)
    return row


@step
def amount_or_nothing(row):
    try:
        row["amount"] = float(row["amount"])
    except (TypeError, ValueError):
        row["amount"] = None
    return row


@step
def add_vat(row):
    row["vat"] = round(row["price"] * VAT, 2)
    row["gross"] = round(row["price"] + row["vat"], 2)
    return row


@step
def to_dollars(row):
    if row["currency"] not in RATES:
        raise PipelineErrorException(f"no rate for {row['currency']}", column="currency")
    row["usd"] = row["price"] * RATES[row["currency"]]
    return row


@step
def unit_price(row):
    row["unit_price"] = row["price"] / row["quantity"] if row["quantity"] else None
    return row


@step
def to_cents(row):
    row["cents"] = int(round(row.pop("price") * 100))  # noqa: RUF046
    return row


@step
def bulk_discount(row):
    if row["quantity"] >= 100:
        rate = 0.1
    elif row["quantity"] >= 10:
        rate = 0.05
    else:
        rate = 0
    row["price"] *= 1 - rate
    return row


@step
def refunds(row):
    row["refund"] = row["price"] < 0
    row["price"] = abs(row["price"])
    return row


@step
def price_label(row):
    return {**row, "label": f"{row['currency']} {row['price']:,.2f}"}


@step
def exact_total(row):
    total = row["fee"] * row["quantity"] * Decimal("1.075")
    row["total"] = total.quantize(Decimal("0.01"), rounding=ROUND_HALF_UP)
    return row


@step
def fee_share(row):
    row["share"] = row["fee"] / 3
    return row


@step
def totals_agree(row, context):
    expected = (row["price"] or 0) * (row["quantity"] or 0)
    if abs(expected - row["paid"]) > 0.01:
        context.add_warning("totals_agree", row, f"paid {row['paid']}, not {expected:.2f}")
    return row


@step
def boxes_needed(row):
    row["boxes"] = math.ceil(row["quantity"] / 12)
    row["loose"] = row["quantity"] % 12
    return row


@step
def log_price(row):
    row["log_price"] = math.log(row["price"]) if row["price"] > 0 else None
    return row


# Codes


@step
def order_number(row):
    row["order"] = f"{row['country']}-{row['placed'].year}-{row['id']:06d}"
    return row


@step
def normalise_sku(row):
    row["sku"] = row["sku"].upper().removeprefix("SKU").lstrip("-_ ").replace(" ", "")
    return row


@step
def sku_parts(row):
    parts = row["sku"].split("-")
    if len(parts) < 2:
        raise DropRowException("the SKU has no family: " + row["sku"])
    row.update(family=parts[0], item=parts[1])
    return row


@step
def region(row):
    row["region"], row["in_eu"] = REGIONS.get(row["country"], ("Other", False))
    return row


@step
def mask_card(row):
    card = row["card"]
    row["card"] = "*" * (len(card) - 4) + card[-4:]
    return row


@step
def luhn(row):
    total = 0
    for place, digit in enumerate(reversed(row["card"])):
        value = int(digit) * (2 if place % 2 else 1)
        total += value - 9 if value > 9 else value
    row["card_ok"] = total % 10 == 0
    return row


@step
def numeric_zip(row):
    row["zip"] = int(row["zip"]) if row["zip"] and row["zip"].isdigit() else None
    return row


@step
def rename_keys(row):
    for old, new in {"zip": "postcode", "state": "province", "fax": "telefax"}.items():
        if old in row:
            row[new] = row.pop(old)
    return row


@step
def keep_few(row):
    return {"id": row["id"], "who": row["name"], "where": row.get("town", "unknown")}


@step
def unpack_note(row):
    row["channel"] = json.loads(row["extra"]).get("channel")
    return row


# Dates


@step
def days_to_ship(row):
    if row["shipped"] is None:
        row["days"] = None
        return row
    if row["shipped"] < row["placed"]:
        raise DropRowException(f"shipped on {row['shipped']}, before it was placed")
    row["days"] = (row["shipped"] - row["placed"]).days
    return row


@step
def fiscal_quarter(row):
    day = row["placed"]
    year = day.year + 1 if day.month >= 10 else day.year
    row["quarter"] = f"FY{year % 100:02d} Q{(day.month + 2) % 12 // 3 + 1}"
    return row


@step
def age_at_year_end(row):
    born = row["born"]
    early = (YEAR_END.month, YEAR_END.day) < (born.month, born.day)
    row["age"] = YEAR_END.year - born.year - early
    return row


@step
def due_date(row):
    row["due"] = row["placed"] + timedelta(days=30 if row["country"] == "US" else 14)
    return row


@step
def call_minutes(row):
    row["minutes"] = round((row["ended"] - row["started"]).total_seconds() / 60, 1)
    return row


@step
def time_of_week(row):
    row["weekend"] = row["started"].weekday() >= 5
    row["night"] = not 6 <= row["started"].hour < 22
    row["day"] = row["started"].date()
    return row


@step
def month_of(row):
    row["month"] = row["placed"].strftime("%Y-%m")
    row["month_start"] = row["placed"].replace(day=1)
    return row


@step
def parse_us_date(row):
    row["signed"] = datetime.strptime(row["signed"], "%m/%d/%Y").date()
    return row


@step
def overdue_today(row):
    row["overdue"] = row["shipped"] is None and (date.today() - row["placed"]).days > 30
    return row


# Flags


@step
def yes_or_no(row):
    answer = str(row["active"]).strip().lower()
    row["active"] = (
        True if answer in ("y", "yes", "1") else False if answer in ("n", "no") else None
    )
    return row


@step
def blanks_to_null(row):
    for column in ("state", "phone", "note"):
        if blank(row[column]):
            row[column] = None
    return row


@step
def trim_everything(row):
    return {key: value.strip() if isinstance(value, str) else value for key, value in row.items()}


@step
def required_fields(row):
    for column in ["id", "name", "email"]:
        if not row.get(column):
            raise DropRowException(f"{column} is missing")
    return row


@step
def urgent(row):
    note = (row["note"] or "").lower()
    row["urgent"] = any(word in note for word in ("urgent", "asap"))
    return row


@step
def completeness(row):
    row["filled"] = sum(1 for column in TEXT_COLUMNS if row[column]) / len(TEXT_COLUMNS)
    return row


@step
def age_band(row):
    for limit, band in BANDS:
        if 2024 - row["born"].year < limit:
            row["band"] = band
            break
    else:
        row["band"] = "senior"
    return row


@step
def bounded_score(row):
    row["score"] = clamp(row["paid"])
    row.setdefault("origin", "import")
    return row


@step
def list_problems(row):
    problems = []
    if not row["email"]:
        problems.append("no email")
    if row["quantity"] is not None and row["quantity"] <= 0:
        problems.append("no items")
    row["problems"] = "; ".join(problems)
    return row


@step
def short_note(row):
    if row["note"] and len(row["note"]) > 12:
        row["note"] = row["note"][:9].rstrip() + "..."
    return row


@step
def drop_test_accounts(row):
    if row["email"].endswith("@example.com") or "test" in row["name"].casefold():
        raise DropRowException("a test account")
    return row


_DAYS = [date(2024, 2, 29), date(2023, 10, 1), date(2024, 12, 31), date(2024, 6, 15)]
_TIMES = [datetime(2024, 3, 2, 23, 5), datetime(2024, 3, 4, 9, 0, 3), datetime(2024, 3, 4, 12, 30)]
_CHOICES = {
    "name": ["Alpha Beta", "Gamma,  Delta", " test  one ", "Épsilon Zeta", "Eta"],
    "street": ["12 Long Street", "P.O. Box 7", "Old  Road", "450 Fifth avenue"],
    "city": [" new york", "LEEDS ", "o'fallon", "winston-salem", "köln"],
    "state": ["California", "ny ", "n/a", "Texas"],
    "zip": ["2139", "10001-1234", "90210", ""],
    "country": ["DE", "US", "FR", "JP"],
    "email": [" A.B@Mail.test", "x@example.com", "nobody", ""],
    "phone": ["1-212-555-0100", "(212) 555 0199", "555", "-"],
    "site": ["https://shop.test/a", "shop.test"],
    "amount": ["$1,200.50", "(45.10)", "12", "3.75", "free"],
    "price": [19.99, 2.675, 0.0, -4.5, 1250.0, 12.5],
    "paid": [19.99, 250.0, -1.0, 37.5],
    "fee": [Decimal("1.50"), Decimal("20.00"), Decimal("-0.35")],
    "quantity": [1, 3, 0, 12, 150],
    "currency": ["EUR", "USD", "GBP", "CHF"],
    "sku": ["sku-ab 12", "TOY-77-x", "plain"],
    "card": ["4000000000000002", "1234", "12"],
    "extra": ['{"channel": "web"}', "{}"],
    "placed": _DAYS,
    "shipped": _DAYS,
    "born": [date(1950, 12, 31), date(2010, 1, 5), date(1988, 7, 7)],
    "started": _TIMES,
    "ended": _TIMES,
    "signed": ["03/04/2024", "1/2/2023", "12/31/1999", "02/30/2024"],
    "active": ["Y", " no", "1", "maybe"],
    "note": ["Send ASAP please, thanks", "none", "ok"],
}


def orders(count, seed=0):
    """Rows with every column that the steps read. One cell in thirty is null."""
    pick = random.Random(seed)
    return [
        {"id": number}
        | {
            name: None if pick.random() < 1 / 30 else pick.choice(values)
            for name, values in _CHOICES.items()
        }
        for number in range(1, count + 1)
    ]
