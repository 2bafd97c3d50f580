"""The entry point: lists the subcommands, and turns errors and warnings into plain lines."""

import importlib
import importlib.util
import sys
import warnings

import typer

from chmrf_pgm.support.errors import InputError, MissingExtra, Refusal

COMMANDS = ["demo", "fit", "video", "batch", "score", "index", "search", "solve", "compare"]

# Plain help, because loading Rich to format it would take longer than everything else.
app = typer.Typer(
    help="Factor graphs, and the CHMRF, which tells who is who in a video.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for name in COMMANDS:
    if importlib.util.find_spec(f"chmrf_pgm.cli.{name}"):
        app.command()(getattr(importlib.import_module(f"chmrf_pgm.cli.{name}"), name))


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except (InputError, MissingExtra, Refusal) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
