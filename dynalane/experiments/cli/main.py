"""The ``dynalane`` command: finds the commands, and turns failures into one message."""

import importlib
import logging
import pkgutil
import signal
import sys

import click

from dynalane import __version__
from dynalane.errors import DynalaneError
from dynalane.experiments.cli import commands, flags


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            flags.read_call(ctx, command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has gone
        except (DynalaneError, OSError) as error:
            raise click.ClickException(flags.as_flags(str(error))) from error


class _FlagFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return flags.as_flags(super().format(record))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="dynalane")
def cli() -> None:
    """Signal and dynamic-lane control for junctions."""


def main() -> None:
    """Run the command line, with the package's log on stderr."""
    log = logging.getLogger("dynalane")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_FlagFormatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a kill cleans up as Ctrl-C does
    cli(prog_name="dynalane")
