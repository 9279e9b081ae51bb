"""The entry point: finds a command, and turns errors into messages and exit statuses."""

from __future__ import annotations

import io
import logging
import pkgutil
import signal
import sys
import threading
from importlib import import_module
from typing import Any

import click

import clearwell
from clearwell.cli import allocators, commands
from clearwell.cli.importing import no_collection
from clearwell.cli.output import FAILED, WRONG_CALL, complain
from clearwell.common.errors import ClearwellError, DefinitionError, StoreError, suggest


class _Commands(click.Group):
    """Imports only the command that is called."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        allocators.tune()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                # A pipe or a file would get the system's code page, which lacks most letters.
                encoding = None if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
        # On Windows, Click would expand a glob, even in quotes, and take `%d%m` for a variable.
        return super().main(*args, windows_expand_args=False, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in (known := self.list_commands(ctx)):
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, known)}")
        with no_collection():
            command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands with their whole first sentences, which Click would cut short."""
        rows = [
            (name, self.get_command(ctx, name).get_short_help_str(limit=200))
            for name in self.list_commands(ctx)
        ]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ClearwellError as error:
            logging.getLogger(__name__).debug("in detail:", exc_info=True)
            complain(error.worded("command line"))
            ctx.exit(WRONG_CALL if isinstance(error, DefinitionError | StoreError) else FAILED)
        except BrokenPipeError:
            raise
        except OSError as error:  # such as a full disk, before a run has a folder to fail in
            logging.getLogger(__name__).debug("in detail:", exc_info=True)
            complain(f"A file could not be read or written: {error}")
            ctx.exit(FAILED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(clearwell.__version__, prog_name="clearwell")
@click.option("-v", "--verbose", count=True, help="Log each stage; twice, tracebacks too.")
def main(verbose: int) -> None:
    """Clean messy tables in phases, and load them whole, once."""
    logger = logging.getLogger(clearwell.__name__)
    logger.setLevel(max(logging.WARNING - 10 * verbose, logging.DEBUG))
    logger.handlers, logger.propagate = [_Handler()], False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again


def _interrupt_again(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl-C that comes while an object is being freed, and the run would go on."""
    if unraisable.exc_type is KeyboardInterrupt:
        again = threading.Timer(0.01, signal.raise_signal, [signal.SIGINT])
        again.daemon = True
        again.start()
    else:
        sys.__unraisablehook__(unraisable)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(self.format(record), prefix="")
