"""The `linkfit` program runs a command, and deals with errors, warnings and pipes."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from linkfit.cli import demo, fit, predict
from linkfit.cli.console import in_flags, tell
from linkfit.cli.groups import spread
from linkfit.errors import LinkfitError, LinkfitWarning

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(epilog=fit.EXAMPLES)(spread(fit.fit))
app.command(epilog=predict.EXAMPLES)(spread(predict.predict))
app.command()(demo.demo)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"linkfit {version('linkfit')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Linear and generalised linear models, fitted to a file.

    Try `linkfit demo`, then `linkfit fit --help`.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", LinkfitWarning)
            warnings.showwarning = _show_warning
            # On Windows, Typer would expand a pattern of files, or a formula, even in quotes.
            app(arguments, prog_name="linkfit", windows_expand_args=False)
    except LinkfitError as error:
        _refuse(in_flags(str(error)))
    except MemoryError:
        _refuse("There is not enough memory. Use fewer rows or terms.")
    except OSError as error:  # The disk behind standard output may be full.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The flush at exit would fail again.
        _refuse(f"{error}.")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _refuse(message: str) -> None:
    tell(f"error: {message}")
    sys.exit(BAD_INPUT)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    tell(f"warning: {in_flags(str(message))}")
