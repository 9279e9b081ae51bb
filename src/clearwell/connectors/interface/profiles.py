"""Connection profiles: named sets of flat, upper-case settings in `io_config.yaml`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from clearwell.common.errors import DefinitionError, suggest
from clearwell.common.redaction import conceal, names_secret

FILE = "io_config.yaml"
PREFIX = "profile:"

_ENV_VAR = re.compile(
    r"""\{\{\s*env_var\(\s*(['"]{1,2})(?P<name>\w+)\1\s*"""
    r"""(?:,\s*+(?:default\s*=\s*+)?(['"]{0,2})(?P<default>.{0,500}?)\3\s*)?\)\s*\}\}"""
)
_MARK = re.compile("\ue000([0-9]{1,9})\ue001")
_NULLS = ("", "~", "null", "Null", "NULL")


class Supplier(Protocol):
    """A keeper of connections, such as Airflow, that has the profiles that no file has."""

    @property
    def replaces(self) -> Collection[str]:
        """The profiles that are its own even if a file has them."""

    def settings(self, name: str) -> dict[str, str]:
        """A profile's settings. Raises `DefinitionError` if it has none of that name."""

    def allow_written(self, name: str, written: Collection[str]) -> None:
        """Raise if the file's profile `name` may be one that it was meant to replace."""

    def describe(self, name: str) -> str:
        """What a message calls the profile."""


# Of the whole process, since a run opens profiles on other threads too.
_suppliers: list[Supplier] = []


@contextmanager
def supplied_by(supplier: Supplier) -> Iterator[None]:
    """While inside, `supplier` is asked for profiles too."""
    _suppliers.append(supplier)
    try:
        yield
    finally:
        _suppliers.pop()


class Profile:
    """Read one profile's settings from `io_config.yaml`, all as text.

    An `env_var` in a setting is looked up only when the setting is used.

    Args:
        name: The profile's name.
        path: The file. By default it is the project's `io_config.yaml`.
    """

    def __init__(self, name: str = "default", path: str | os.PathLike[str] | None = None) -> None:
        self.name = name
        if _suppliers and (name in _suppliers[-1].replaces or not _is_written(name, path)):
            self.path, self._title = Path.cwd() / FILE, _suppliers[-1].describe(name)
            self._settings = _suppliers[-1].settings(name)
            self._references: list[re.Match[str]] = []
            return
        self.path = Path(path) if path else find_file()
        self._title = f"profile {name!r} of {self.path}"
        profiles, self._references = _parse(self.path)
        if name not in profiles:
            raise DefinitionError(f"{self.path} has no profile {name!r}. {suggest(name, profiles)}")
        if _suppliers:
            _suppliers[-1].allow_written(name, profiles.keys())
        self._settings = profiles[name]

    def __repr__(self) -> str:
        return self._title

    def keys(self) -> list[str]:
        """List the names of the settings that are written in the profile."""
        return list(self._settings)

    def has(self, key: str) -> bool:
        """Tell whether the setting has a value, with all the variables that it names.

        Args:
            key: The setting's name, such as `POSTGRES_HOST`.
        """
        return key in self._settings and not self._unset(key) and self.get(key) is not None

    def is_literal(self, key: str) -> bool:
        """Tell whether a setting's value is written in the file, and not taken from a variable.

        Args:
            key: The setting's name, such as `POSTGRES_HOST`.
        """
        marks = _MARK.finditer(self._settings[key])
        variables = [self._references[int(mark[1])]["name"] for mark in marks]
        return all(env_var(name, None, self.path.parent) is None for name in variables)

    def get(self, key: str, default: str | None = None) -> str | None:
        """Get a setting, or `default` if it is absent or empty. An unset variable is an error.

        Args:
            key: The setting's name, such as `POSTGRES_HOST`.
            default: What to return if the setting is absent or empty.
        """
        if key not in self._settings:
            return default
        if unset := self._unset(key):
            raise DefinitionError(
                f"{key} in {self!r} needs the environment variable {unset[0]}. "
                f"Set it, or put it in a .env file beside that one.{self._also_unset(key)}"
            )
        value = _MARK.sub(lambda mark: self._value_of(mark) or "", self._settings[key])
        if names_secret(key):
            conceal(value)
        return value or default

    def require(self, key: str) -> str:
        """Get a setting that must have a value.

        Args:
            key: The setting's name, such as `POSTGRES_HOST`.
        """
        if (value := self.get(key)) is None:
            raise DefinitionError(f"{key} is not set in {self!r}. Add it there.")
        return value

    def _also_unset(self, key: str) -> str:
        """Name the other variables that the same service lacks, so that all can be set at once."""
        service = key.partition("_")[0]
        related = (each for each in self._settings if each.startswith(f"{service}_"))
        names = dict.fromkeys(name for each in related for name in self._unset(each))
        others = [name for name in names if name != self._unset(key)[0]]
        return f" These are not set either: {', '.join(others)}." if others else ""

    def _unset(self, key: str) -> list[str]:
        marks = list(_MARK.finditer(self._settings[key]))
        if any(int(mark[1]) >= len(self._references) for mark in marks):
            raise DefinitionError(
                f"{key} in {self!r} has the character U+E000. Use env_var for it."
            )
        return [
            self._references[int(mark[1])]["name"] for mark in marks if self._value_of(mark) is None
        ]

    def _value_of(self, mark: re.Match[str]) -> str | None:
        reference = self._references[int(mark[1])]
        return env_var(reference["name"], reference["default"], self.path.parent)


def profile_of(url: str) -> Profile | None:
    """Open the profile that `profile:NAME` names, or give None for other text.

    What follows a slash, as in `profile:NAME/postgres`, is left to the caller.

    Args:
        url: What the user gave in the place of a URL.
    """
    return Profile(url.removeprefix(PREFIX).partition("/")[0]) if url.startswith(PREFIX) else None


def env_var(name: str, default: str | None = None, folder: Path | None = None) -> str | None:
    """Get a variable from the environment, or else from a `.env` file.

    Args:
        name: The variable's name.
        default: What to return if it is not set.
        folder: A folder whose `.env` is looked in before that of the current one.
    """
    if name in os.environ:
        return os.environ[name]
    from dotenv import dotenv_values

    for place in filter(None, (folder, Path.cwd())):
        # Without interpolation, so that a password may hold `${`.
        values = dotenv_values(place / ".env", interpolate=False, encoding="utf-8-sig")
        if values.get(name) is not None:
            return values[name]
    return default


def names_in(path: Path) -> list[str]:
    """List the profiles of a file."""
    return list(_parse(path)[0])


def as_plain_yaml(text: str) -> str:
    """Put letters in place of each `env_var`, so that YAML finds all else where it stands."""
    return _ENV_VAR.sub(lambda reference: "x" * len(reference[0]), text)


def nearest_project(folder: Path) -> Path | None:
    """Find the nearest folder that has the file, from `folder` up."""
    return next((above for above in (folder, *folder.parents) if (above / FILE).is_file()), None)


def find_file() -> Path:
    """Find the file that `CLEARWELL_IO_CONFIG` names, or the nearest from this folder up."""
    if named := os.environ.get("CLEARWELL_IO_CONFIG"):
        return Path(named)
    here = Path.cwd()
    if folder := nearest_project(here):
        return folder / FILE
    raise DefinitionError(
        f"A profile needs {FILE}, which is not in {here} or above it. "
        "Write it, or set CLEARWELL_IO_CONFIG to its path."
    )


def _is_written(name: str, path: str | os.PathLike[str] | None) -> bool:
    try:
        file = Path(path or find_file())
    except DefinitionError:
        return False
    return file.exists() and name in _parse(file)[0]


def _parse(path: Path) -> tuple[dict[str, dict[str, str]], list[re.Match[str]]]:
    """The file's profiles, with a numbered mark in place of each `env_var`, and those references.

    So a variable's value is never read as YAML, and a reference needs no quotes around it.
    """
    from clearwell.common import yaml_nodes

    references: list[re.Match[str]] = []

    def mark(reference: re.Match[str]) -> str:
        references.append(reference)
        return f"\ue000{len(references) - 1}\ue001"

    try:
        text = yaml_nodes.content_of(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DefinitionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    root = yaml_nodes.compose(_ENV_VAR.sub(mark, text), path, secret=True)
    entries = yaml_nodes.Entries(path)
    return {
        name: {key: node.value for key, node in entries.of(settings).items() if _is_text(node)}
        for name, settings in entries.of(root).items()
        if settings.id == "mapping"
    }, references


def _is_text(node: Any) -> bool:
    """A password such as `0123` or `no` is text as it is written. Only a null is none."""
    return node.id == "scalar" and (node.style is not None or node.value not in _NULLS)
