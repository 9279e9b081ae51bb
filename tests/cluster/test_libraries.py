"""Which libraries a step may take to the workers, and what of the driver's process they rest on."""

import calendar
import codecs
import copy
import csv
import functools
import locale
import os
import sys
import uuid
import warnings
from datetime import date
from os import getpid
from os.path import exists

import marshmallow
import numpy as np
import pandas as pd
import pytest
from numpy.random import rand
from pandas import read_csv as table_in
from support.cluster import both, places
from support.running import write

from clearwell import File, Phase, Pipeline, row_step

_RATES = pd.DataFrame({"rate": [1.5, 2.5]}, index=["0", "1"])
_GENERATOR = np.random.default_rng(1)
codecs.register_error("dashed", lambda error: ("-", error.end))


class Rule:
    pass


class Strict(Rule):
    pass


class Inner(marshmallow.Schema):
    n = marshmallow.fields.Integer()


class Outer(marshmallow.Schema):
    inner = marshmallow.fields.Nested("Inner")


@pytest.fixture(autouse=True)
def rows(small_parts):
    write("in.csv", "n\n" + "0\n1\n" * 5)


def job(value):
    @row_step
    def step(row):
        return row | {"value": value(row["n"])}

    return lambda: Pipeline(source="in.csv", phases=[Phase("clean", [step])])


def place(dask, value):
    return places(both(dask.cluster(), job(value)))["step"]


@pytest.mark.parametrize(
    ("value", "where"),
    [
        (lambda n: float(np.sqrt(np.arange(int(n) + 3)).sum()), "workers"),
        (lambda n: float(_RATES["rate"][n]) + pd.to_datetime(f"2026-01-1{n}").day, "workers"),
        (lambda n: sys.stderr.write(n), "workers"),
        (lambda n: sys.argv[0], "it uses sys;"),
        (lambda n: exists(n), "it uses os;"),
        (lambda n: np.random.rand() < 1, "it uses numpy;"),
        (lambda n: rand() < 1, "it uses numpy;"),
        (lambda n: _GENERATOR.uniform() < 1, "it uses numpy;"),
        (lambda n: len(table_in("in.csv")), "it uses pandas;"),
        (lambda n: bool(File("in.csv")), "it uses clearwell;"),
        (lambda n: bool(copy.copy(Rule())), "workers"),
        (lambda n: len(Rule.__subclasses__()), "it uses subclasses;"),
        (lambda n: f"{n}é".encode("ascii", "dashed").decode(), "it met LookupError"),
        (lambda n: Outer().load({"inner": {"n": n}}), "it met RegistryError"),
    ],
)
def test_a_library_goes_to_the_workers_unless_it_reaches_outside(dask, value, where):
    assert place(dask, value).startswith(where)


def test_a_step_can_tell_which_process_it_is_in(dask):
    run = job(lambda n: getpid())().run(cluster=dask.cluster())
    assert set(run.table()["value"]) <= {worker.pid for worker in dask.workers}


def test_trust_in_os_is_not_trust_that_workers_have_the_drivers_environment(dask, monkeypatch):
    monkeypatch.setenv("SALT", "only here")
    run = both(dask.cluster("os"), job(lambda n: os.getenv("SALT", "") + n))
    assert places(run)["step"].endswith("add --trust getenv")


def test_a_cached_value_that_is_new_each_time_is_one_for_all_rows(dask):
    @functools.cache
    def pseudonym(key):
        return uuid.uuid4().hex

    run = job(pseudonym)().run(cluster=dask.cluster())
    assert run.table()["value"].n_unique() == 2
    assert places(run)["step"].startswith("pseudonym caches what uuid4 gives")
    assert places(job(pseudonym)().run(cluster=dask.cluster("pseudonym"))) == {"step": "workers"}


@pytest.mark.parametrize(("edits", "where"), [(True, "it keeps something"), (False, "workers")])
def test_a_cached_value_that_the_step_edits_is_state(dask, edits, where):
    def make():
        @functools.cache
        def earlier(key):
            return []

        return job(lambda n: (edits and earlier(n).append(n)) or len(earlier(n)))()

    assert places(both(dask.cluster(), make))["step"].startswith(where)


def test_a_dialect_that_only_the_driver_has_sets_no_row_aside(dask):
    csv.register_dialect("pipes", delimiter="|")
    try:
        assert "csv dialects" in place(dask, lambda n: next(csv.reader([f"{n}|b"], "pipes"))[0])
    finally:
        csv.unregister_dialect("pipes")


def test_settings_that_only_the_driver_has_keep_a_step_there(dask, monkeypatch):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert "filter for warnings" in place(dask, lambda n: float(np.log(int(n))))
    with np.errstate(divide="raise"):
        assert "numpy.seterr" in place(dask, lambda n: float(np.log(int(n))))
    with pd.option_context("mode.string_storage", "python"):
        assert "pandas options" in place(dask, lambda n: str(pd.Series([n]).dtype.storage))
    monkeypatch.setattr(calendar.c, "firstweekday", 6)
    assert "first day of the week" in place(dask, lambda n: calendar.monthcalendar(2026, 1)[0][4])
    monkeypatch.setattr(locale, "setlocale", lambda *_: "de_DE")  # few machines have it installed
    assert "locale" in place(dask, lambda n: f"{date(2026, 3, int(n) + 1):%B}")
