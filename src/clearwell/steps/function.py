"""What the decorated steps share: a user's function, and the arguments that it asks for."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from clearwell.common.errors import DefinitionError
from clearwell.common.options import listed
from clearwell.model.scope import Scope
from clearwell.model.step import Step, name_of
from clearwell.user_code.context import Context

Function_co = TypeVar("Function_co", bound=Callable[..., object], covariant=True)
Parameters = ParamSpec("Parameters")
Argument = TypeVar("Argument")
Result = TypeVar("Result")


class FunctionStep(Step, Generic[Function_co]):
    """A step made of a function. Calling the step calls the function, as a unit test would."""

    runs_python = True

    def __init__(
        self,
        function: Callable[..., Any],
        extra_sources: Any = None,
        extra_outputs: Any = None,
        aggregates: bool | None = None,
    ) -> None:
        if not callable(function):
            raise DefinitionError(
                f"A step needs a function, not {function!r}. Pass options by name."
            )
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name = name_of(function)
        self._aggregates = aggregates
        self.extra_sources = [getattr(extra, "name", extra) for extra in listed(extra_sources)]
        self.extra_outputs = [getattr(extra, "name", extra) for extra in listed(extra_outputs)]
        signature = inspect.signature(function)
        self.wants_context = "context" in list(signature.parameters)[1:]
        if inspect.iscoroutinefunction(function):
            raise DefinitionError(f"Step {self.name} is async. Write it as a Transformer instead.")
        extras = [*self.extra_sources, *self.extra_outputs]
        try:
            signature.bind(None, **dict.fromkeys(extras + ["context"] * self.wants_context))
        except TypeError as error:
            raise DefinitionError(
                f"Step {self.name}{signature} cannot be called: {error}. After the first, its "
                "parameters are `context` and the names in extra_sources and extra_outputs."
            ) from None

    @property
    def aggregates(self) -> bool | None:
        if self._aggregates is None and self.is_row_wise():
            return False
        return self._aggregates

    def is_row_wise(self) -> bool:
        """Tell whether the function's code shows that it takes each row by itself."""
        return False

    @overload
    def __call__(
        self: FunctionStep[Callable[Parameters, Result]],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result: ...

    @overload  # a caller may leave out the context
    def __call__(
        self: FunctionStep[Callable[[Argument, Context], Result]], argument: Argument, /
    ) -> Result: ...

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.wants_context and len(args) < 2:
            kwargs.setdefault("context", Context())
        return self.function(*args, **kwargs)

    def bound(self, scope: Scope, extras: dict[str, Any] | None = None) -> Callable[[Any], Any]:
        """The function, with every argument but the first supplied."""
        arguments = self.keywords(scope, extras)
        return functools.partial(self.function, **arguments) if arguments else self.function

    def keywords(self, scope: Scope, extras: dict[str, Any] | None = None) -> dict[str, Any]:
        """Every argument of the function but the first."""
        names = [*self.extra_sources, *self.extra_outputs]
        arguments = scope.extras(names) if extras is None else extras
        return {**arguments, "context": scope.context} if self.wants_context else arguments

    def wrong_result(self, result: Any, expected: str) -> DefinitionError:
        """The error for a function that did not return what its kind of step must."""
        got = "None" if result is None else f"a {type(result).__name__}"
        code = getattr(self.function, "__code__", None)
        where = f" ({code.co_filename}:{code.co_firstlineno})" if code else ""
        return DefinitionError(
            f"Step {self.name}{where} returned {got}. It must return {expected}."
        )


def decorate(
    kind: Callable[..., FunctionStep[Any]], function: Any, **options: Any
) -> FunctionStep[Any] | Callable[[Any], FunctionStep[Any]]:
    """Serve a decorator that is used both bare and with options."""
    return functools.partial(kind, **options) if function is None else kind(function, **options)
