"""Advice: a way past an error, kept as data so that each interface can word it in its own terms."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from typing import Any, Literal

import msgspec

from clearwell.common.wording import shell_word

Interface = Literal["python", "command line", "web"]


class Advice(msgspec.Struct, frozen=True, omit_defaults=True):
    """Describe one thing that a user can do about an error.

    This is a stored format, as a failed run keeps its advice.

    Attributes:
        purpose: When to follow it, as the start of a sentence: "To skip the totals".
        options: The options to set, under their Python names.
        command: The command that takes the options, such as "run", "resume" or "state move".
            Without one, they are options of a source, a column, a phase or a target.
        arguments: The command's arguments, such as the id of the run to resume.
    """

    purpose: str
    options: dict[str, Any] = {}
    command: str | None = None
    arguments: tuple[str, ...] = ()

    def worded(self, interface: Interface = "python", flags: Collection[str] = ()) -> str:
        """Word the advice as a sentence.

        Args:
            interface: Where the user is.
            flags: The options of a definition that the command in use takes as flags, as `clearwell
                load` does those of `File`.
        """
        if self.command is None:
            as_flags = interface == "command line" and set(self.options) <= set(flags)
            return f"{self.purpose}, pass {self._as_flags() if as_flags else self._as_keywords()}."
        if self.command == "run":
            if not self.options:
                return f"{self.purpose}, start a new run."
            given = self._as_keywords() if interface == "python" else self._as_flags()
            return f"{self.purpose}, start a new run with {given}."
        if self.command == "resume" and interface == "python":
            keywords = Advice("", {"run_id": self.arguments[0], **self.options})._as_keywords()
            return f"{self.purpose}, call run({keywords}) with the same variables."
        words = ["clearwell", self.command, *map(shell_word, self.arguments), self._as_flags()]
        return f"{self.purpose}, run: {' '.join(filter(None, words))}"

    def _as_keywords(self) -> str:
        return ", ".join(f"{name}={_literal(value)}" for name, value in self.options.items())

    def _as_flags(self) -> str:
        return " ".join(_flag(name, value) for name, value in self.options.items())


def with_advice(
    problem: str,
    advice: Iterable[Advice],
    interface: Interface = "python",
    flags: Collection[str] = (),
) -> str:
    """Join the statement of a problem and its advice, with a line for each piece of advice."""
    return "\n".join([problem, *(each.worded(interface, flags) for each in advice)])


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _flag(name: str, value: Any) -> str:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if name in ("file_encodings", "rename") and isinstance(value, dict):  # given once for each
        value = [f"{key}={item}" for key, item in value.items()]
    elif isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False)
    values = value if isinstance(value, list | tuple) else [value]
    # A bare point or comma would read as part of the sentence around it.
    words = (f'"{item}"' if item in (".", ",") else shell_word(item) for item in values)
    return " ".join(f"--{flag} {word}" for word in words)
