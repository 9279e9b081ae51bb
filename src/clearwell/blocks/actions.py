"""Transformer actions: common changes to a pandas frame, described as data.

None changes the frame that it is given, and each keeps the index, so rows can be followed.
"""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from typing import TYPE_CHECKING, Any

from clearwell.blocks import transfer
from clearwell.blocks.calls import warn
from clearwell.blocks.conditions import matches
from clearwell.columns.float import FloatColumn
from clearwell.common.errors import DefinitionError, suggest
from clearwell.common.options import listed, named_options, one_of, refuse_unknown
from clearwell.tables.names import distinct

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_CURRENCY = r"[$€£¥₹元]|\b(?:Rs\.?|CAD|USD|EUR|GBP)"
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\s.\-]+")
_FENCE = 1.5


class ActionType(StrEnum):
    """Name what an action does."""

    AVERAGE = auto()
    CLEAN_COLUMN_NAME = auto()
    COUNT = auto()
    COUNT_DISTINCT = auto()
    DIFF = auto()
    DROP_DUPLICATE = auto()
    FILTER = auto()
    FIRST = auto()
    IMPUTE = auto()
    LAST = auto()
    MAX = auto()
    MEDIAN = auto()
    MIN = auto()
    NORMALIZE = auto()
    REFORMAT = auto()
    REMOVE = auto()
    REMOVE_OUTLIERS = auto()
    SELECT = auto()
    SHIFT_DOWN = auto()
    SHIFT_UP = auto()
    SORT = auto()
    STANDARDIZE = auto()
    SUM = auto()


class Axis(StrEnum):
    """Say whether `REMOVE` takes columns or rows. No other action depends on it."""

    COLUMN = auto()
    ROW = auto()


class ImputationStrategy(StrEnum):
    """Name what `IMPUTE` fills a gap with."""

    AVERAGE = auto()
    COLUMN = auto()
    CONSTANT = auto()
    MEDIAN = auto()
    MODE = auto()
    RANDOM = auto()
    SEQ = "sequential"


@dataclass(frozen=True)
class Action:
    """What `build_transformer_action` gives."""

    type: ActionType
    columns: list[Any]
    code: str
    options: Mapping[str, Any]
    axis: Axis
    outputs: list[str]

    def option(self, name: str) -> Any:
        """An option that this action cannot do without."""
        if self.options.get(name) is None:
            raise DefinitionError(f"The action {self.type} needs options={{{name!r}: ...}}.")
        return self.options[name]

    def named_outputs(self) -> list[tuple[Any, str]]:
        """Each column, with the name of the one that is made of it."""
        if len(self.outputs) != len(self.columns):
            raise DefinitionError(
                f"The action {self.type} needs one of outputs=[{{'uuid': NAME}}] for each argument."
            )
        return list(zip(self.columns, self.outputs, strict=True))


@named_options
def build_transformer_action(
    df: DataFrame,
    action_type: ActionType | str,
    arguments: Iterable[Any] = (),
    action_code: str = "",
    options: Mapping[str, Any] | None = None,
    axis: Axis | str = Axis.COLUMN,
    outputs: Sequence[Mapping[str, Any] | str] = (),
) -> Action:
    """Describe a common change to a frame, for `BaseAction` to carry out.

    Args:
        df: The frame. It is not used until the action is carried out.
        action_type: What to do, such as `ActionType.FILTER`.
        arguments: The names of the columns to do it to.
        action_code: A condition on the rows, such as "net > 5 and city != null".
        options: The options of that type of action, such as `{"ascending": False}` for a sort.
        axis: Whether `REMOVE` takes columns or rows.
        outputs: The names of the columns that the action adds, each as text or as `{"uuid": NAME}`.
    """
    kind = one_of("action_type", action_type, list(ActionType))
    refuse_unknown(f"The action {kind}", options or (), _ACTIONS[kind][1:])
    return Action(
        kind,
        [arguments] if isinstance(arguments, str) else list(arguments),
        action_code,
        dict(options or {}),
        one_of("axis", axis, list(Axis)),
        [each if isinstance(each, str) else each["uuid"] for each in outputs],
    )


class BaseAction:
    """Carry out an action on a pandas frame.

    Args:
        action: What `build_transformer_action` has returned.
    """

    def __init__(self, action: Action) -> None:
        self.action = action

    def execute(self, df: DataFrame) -> DataFrame:
        """Apply the action to a frame.

        Args:
            df: The frame, which is not changed.

        Returns:
            The frame after the action.
        """
        action = self.action
        groups = listed(action.options.get("groupby_columns"))
        for name in (name for name in (*action.columns, *groups) if name not in df.columns):
            hint = suggest(name, map(str, df.columns))
            if action.type != ActionType.REMOVE:
                raise DefinitionError(f"The action {action.type} has no column {name!r}. {hint}")
            warn(f"there is no column {name!r} to remove. {hint}")
        change: Callable[[DataFrame, Action], DataFrame] = _ACTIONS[action.type][0]
        return change(df.copy(deep=False), action)


def _remove(df: DataFrame, action: Action) -> DataFrame:
    if action.axis == Axis.COLUMN:
        return df.drop(columns=action.columns, errors="ignore")
    labels = list(action.option("rows"))
    if absent := [label for label in labels if label not in df.index]:
        warn(f"there is no row with the index {absent[0]!r} to remove")
    return df.drop(index=labels, errors="ignore")


def _select(df: DataFrame, action: Action) -> DataFrame:
    return df[action.columns]


def _filter(df: DataFrame, action: Action) -> DataFrame:
    return df[matches(df, action.code)] if action.code.strip() else df


def _sort(df: DataFrame, action: Action) -> DataFrame:
    """A missing value counts as the lowest of the first column."""
    ascending = action.options.get("ascendings") or action.options.get("ascending", True)
    missing = "first" if listed(ascending)[0] else "last"
    return df.sort_values(action.columns, ascending=ascending, na_position=missing, kind="stable")


def _drop_duplicates(df: DataFrame, action: Action) -> DataFrame:
    return df.drop_duplicates(action.columns or None, keep=action.options.get("keep", "last"))


def _clean_names(df: DataFrame, action: Action) -> DataFrame:
    def clean(name: str) -> str:
        name = _WORD_BREAK.sub("_", unicodedata.normalize("NFC", name))
        name = re.sub("_+", "_", re.sub(r"\W", "", name)).strip("_").lower()
        return f"{name}_" if keyword.iskeyword(name) else name

    names = (clean(str(name)) if name in action.columns else str(name) for name in df.columns)
    return df.set_axis(distinct(names), axis="columns")


def _impute(df: DataFrame, action: Action) -> DataFrame:
    named = action.options.get("strategy", "constant")
    strategy = one_of("strategy", named, list(ImputationStrategy))
    if order := action.options.get("timeseries_index"):
        df = df.sort_values(order, kind="stable")
    for name in action.columns:
        values = _blank_as_missing(df[name])
        if strategy == ImputationStrategy.SEQ:
            df[name] = values.ffill()
        elif values.hasnans:
            filling = _filling(df, values, strategy, action)
            if isinstance(filling, float) and values.dtype.kind in "iu" and filling % 1:
                values = values.astype("Float64")
            if values.dtype == "category":
                values = values.astype(object)
            df[name] = values.where(values.notna(), filling)
    return df


def _filling(df: DataFrame, values: Series[Any], strategy: str, action: Action) -> Any:
    if strategy == ImputationStrategy.COLUMN:
        return df[action.option("value")]
    if strategy == ImputationStrategy.CONSTANT:
        if action.options.get("value") is not None or values.dtype.kind in "Mmb":
            return action.option("value")
        return 0 if values.dtype.kind in "iuf" else "missing"
    present = values.dropna()
    if present.empty:
        raise DefinitionError(f"{values.name!r} has no values to impute from. Use a constant.")
    if strategy == ImputationStrategy.RANDOM:  # seeded, so that a resumed run gives the same
        return present.sample(len(values), replace=True, random_state=0).set_axis(values.index)
    if strategy == ImputationStrategy.MODE:
        return present.mode().iloc[0]
    return present.mean() if strategy == ImputationStrategy.AVERAGE else present.median()


def _blank_as_missing(values: Series[Any]) -> Series[Any]:
    return (
        values.mask(values.astype("string").str.strip().eq("").fillna(False))
        if _is_text(values)
        else values
    )


def _is_text(values: Series[Any]) -> bool:
    import pandas as pd

    return bool(pd.api.types.infer_dtype(values, skipna=True) == "string")


def _reformat(df: DataFrame, action: Action) -> DataFrame:
    kinds = ("caps_standardization", "currency_to_num", "date_format_conversion", "trim")
    kind = one_of("reformat", action.option("reformat"), kinds)
    for name in action.columns:
        values = df[name]
        if kind == "date_format_conversion":
            df[name] = transfer.as_datetimes(values, action.options.get("date_format"))
        elif not _is_text(values):
            warn(f"{name!r} is not all text, so {kind} left it as it was")
        elif kind == "currency_to_num":
            amounts = values.str.replace(_CURRENCY, "", regex=True)
            column = FloatColumn(str(name), decimal=action.options.get("decimal"))
            df[name] = transfer.typed(amounts, column)
        elif kind == "trim":
            df[name] = values.str.strip()
        else:
            case = one_of(
                "capitalization", action.option("capitalization"), ("lowercase", "uppercase")
            )
            df[name] = _blank_as_missing(
                values.str.upper() if case == "uppercase" else values.str.lower()
            )
    return df


def _remove_outliers(df: DataFrame, action: Action) -> DataFrame:
    """Tukey's rule: a row goes if any of its numbers is far outside that column's quartiles."""
    one_of("method", action.options.get("method", "auto"), ("auto", "iqr"))
    numbers = df[action.columns].select_dtypes("number").astype(float)
    low, high = numbers.quantile(0.25), numbers.quantile(0.75)
    reach = (_FENCE * (high - low)).where(high > low)  # a column of mostly one value has no scale
    return df[~(numbers.lt(low - reach) | numbers.gt(high + reach)).any(axis="columns")]


def _rescale(df: DataFrame, action: Action) -> DataFrame:
    for name in action.columns:
        values = df[name].astype(float)
        if action.type == ActionType.NORMALIZE:
            origin, unit = values.min(), values.max() - values.min()
        else:
            origin, unit = values.mean(), values.std(ddof=0)
        df[name] = (values - origin) / (unit or 1)
    return df


def _with_room_for_gaps(values: Series[Any]) -> Series[Any]:
    """Integers in a nullable type, as a gap would turn plain ones into floats."""
    return values.convert_dtypes() if values.dtype.kind in "iu" else values


def _from_neighbour(df: DataFrame, action: Action) -> DataFrame:
    groups, periods = action.options.get("groupby_columns"), action.options.get("periods", 1)
    for name, output in action.named_outputs():
        values: Any = _with_room_for_gaps(df[name])
        if groups:
            values = values.groupby([df[group] for group in listed(groups)], dropna=False)
        if action.type == ActionType.DIFF:
            df[output] = values.diff(periods)
        else:
            df[output] = values.shift(periods if action.type == ActionType.SHIFT_DOWN else -periods)
    return df


def _aggregate(function: str, df: DataFrame, action: Action) -> DataFrame:
    """Each row gets its group's figure, over those rows that meet the condition if there is one."""
    import numpy as np

    groups = [df[name] for name in listed(action.options.get("groupby_columns"))]
    counted = matches(df, action.code) if action.code.strip() else None
    for name, output in action.named_outputs():
        values = df[name] if counted is None else _with_room_for_gaps(df[name]).where(counted)
        grouped = values.groupby(groups or np.zeros(len(df)), dropna=False)
        df[output] = grouped.transform(function)
    return df


_GROUPS = "groupby_columns"
_ACTIONS: dict[ActionType, tuple[Any, ...]] = {  # each one's function, then its options
    ActionType.AVERAGE: (partial(_aggregate, "mean"), _GROUPS),
    ActionType.CLEAN_COLUMN_NAME: (_clean_names,),
    ActionType.COUNT: (partial(_aggregate, "count"), _GROUPS),
    ActionType.COUNT_DISTINCT: (partial(_aggregate, "nunique"), _GROUPS),
    ActionType.DIFF: (_from_neighbour, _GROUPS, "periods"),
    ActionType.DROP_DUPLICATE: (_drop_duplicates, "keep"),
    ActionType.FILTER: (_filter,),
    ActionType.FIRST: (partial(_aggregate, "first"), _GROUPS),
    ActionType.IMPUTE: (_impute, "strategy", "value", "timeseries_index"),
    ActionType.LAST: (partial(_aggregate, "last"), _GROUPS),
    ActionType.MAX: (partial(_aggregate, "max"), _GROUPS),
    ActionType.MEDIAN: (partial(_aggregate, "median"), _GROUPS),
    ActionType.MIN: (partial(_aggregate, "min"), _GROUPS),
    ActionType.NORMALIZE: (_rescale,),
    ActionType.REFORMAT: (_reformat, "reformat", "capitalization", "date_format", "decimal"),
    ActionType.REMOVE: (_remove, "rows"),
    ActionType.REMOVE_OUTLIERS: (_remove_outliers, "method"),
    ActionType.SELECT: (_select,),
    ActionType.SHIFT_DOWN: (_from_neighbour, _GROUPS, "periods"),
    ActionType.SHIFT_UP: (_from_neighbour, _GROUPS, "periods"),
    ActionType.SORT: (_sort, "ascending", "ascendings"),
    ActionType.STANDARDIZE: (_rescale,),
    ActionType.SUM: (partial(_aggregate, "sum"), _GROUPS),
}
