"""The `smithers` command. It turns every error into one message and an exit code, and keeps stdout parseable."""

import errno
import gc
import os
import pkgutil
import sys
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from typing import NoReturn

import click

from smithers_tui.cli import commands, output
from smithers_tui.engine.errors import SmithersError, StorageError
from smithers_tui.text.exit_codes import Exit, for_error


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(
    "smithers",
    cls=Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="smithers-tui", prog_name="smithers-tui")
@click.pass_context
def cli(ctx: click.Context) -> object:
    """Regression-test and improve multi-step LLM workflows. With no command, opens the project in the TUI.

    New here? `smithers demo` needs no key.
    """
    if ctx.invoked_subcommand:
        return None
    if not output.has_terminal():
        click.echo(ctx.get_help())
        return Exit.OK
    from smithers_tui.cli.commands.tui import open_tui

    return open_tui()


def run(arguments: list[str]) -> int:
    """A command returns its exit code, or None for success."""
    try:
        return int(cli.main(arguments, "smithers", standalone_mode=False) or Exit.OK)
    except click.ClickException as error:
        hint = f" See `{error.ctx.command_path} --help`." if isinstance(error, click.UsageError) and error.ctx else ""
        _report("INVALID_INPUT", error.format_message() + hint, arguments)
        return Exit.INVALID
    except click.Abort:
        return Exit.INTERRUPTED
    except SmithersError as error:
        _report(error.code, str(error), arguments)
        return output.signal_exit() or for_error(error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            _report(StorageError.code, f"Cannot write {error.filename or 'the output'}: {error.strerror}.", arguments)
            return Exit.INCONCLUSIVE
        # Python's own exit code, 1, would read as a failing case.
        import_module("traceback").print_exc()
        _report("INTERNAL_ERROR", f"This is a bug in smithers-tui: {type(error).__name__}: {error}", arguments)
        return Exit.INCONCLUSIVE


def _report(code: str, message: str, arguments: list[str]) -> None:
    formats = [value for flag, value in pairwise(arguments) if flag == "--format"]
    formats += [argument.removeprefix("--format=") for argument in arguments if argument.startswith("--format=")]
    if formats and formats[-1].startswith("json"):
        with suppress(OSError):
            output.document({"code": code, "message": message})
    with suppress(OSError):
        output.error(message)


def run_and_exit() -> NoReturn:
    # Imports and suites make many objects and few cycles, so the usual threshold only wastes time.
    gc.set_threshold(50_000)
    code = run(sys.argv[1:])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        # Whatever is printed is flushed at once, so a failure here has been reported already.
        with suppress(OSError):
            stream.flush()
    # Everything is stored by now; tearing down the interpreter would only add a twentieth of a second.
    os._exit(code)
