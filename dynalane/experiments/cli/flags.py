"""The flags of the command that is running: none is given twice, and messages name them."""

import ast
import collections
import re

import click

_OPTIONS = "dynalane.options"  # the key of the running command's options in ``Context.meta``
_ARGUMENT = re.compile(r"`([a-z_][a-z0-9_.]*)(?:=([^`]+))?`")


def read_call(ctx: click.Context, command: click.Command, words: list[str]) -> None:
    """Note the options of the command that ``words`` call, and refuse one whose first value would be lost."""
    lenient = click.Context(command, parent=ctx, resilient_parsing=True)
    _, rest, given = command.make_parser(lenient).parse_args(list(words))
    if isinstance(command, click.Group):
        if rest and (inner := command.get_command(lenient, rest[0])):
            read_call(ctx, inner, rest[1:])
        return
    options = [param for param in command.params if isinstance(param, click.Option)]
    ctx.meta[_OPTIONS] = options
    times = collections.Counter(given)
    for option in options:
        repeatable = option.multiple or (option.is_flag and not option.secondary_opts)
        if times[option] > 1 and not repeatable:
            spelling = " or ".join(option.opts + option.secondary_opts)
            raise click.UsageError(f"{spelling} is given {times[option]} times, but takes one value.")


def as_flags(text: str) -> str:
    """``text`` with each Python argument in backticks written as the running command's flag, if it has one.

    `start` becomes ``--from``, `force=True` becomes ``--force``, and `labels={"Bank 1": "trucks"}` becomes
    ``--label "Bank 1=trucks"``. `reading.day` is the field ``day`` of the argument ``reading``.
    """
    ctx = click.get_current_context(silent=True)
    options: list[click.Option] = ctx.meta.get(_OPTIONS, []) if ctx else []
    by_name = {flag[2:].replace("-", "_"): option for option in options for flag in option.opts}
    by_name |= {str(option.name).removeprefix("reading_"): option for option in options}
    by_name |= {str(option.name): option for option in options}

    def written(match: re.Match[str]) -> str:
        option = by_name.get(match[1].replace(".", "_"))
        if option is None:
            return match[0]
        return option.opts[0] if match[2] is None else _with_value(option, match[2])

    return _ARGUMENT.sub(written, text)


def _with_value(option: click.Option, source: str) -> str:
    try:
        value = ast.literal_eval(source)
    except (ValueError, SyntaxError):
        value = source
    if option.is_flag:
        return option.opts[0] if value else (option.secondary_opts or [f"no {option.opts[0]}"])[0]
    if isinstance(value, dict):
        words = [f"{key}={item}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        words = [str(item) for item in value] if option.multiple else [",".join(map(str, value))]
    else:
        words = [str(value)]
    return " ".join(
        f'{option.opts[0]} "{word}"' if " " in word else f"{option.opts[0]} {word}" for word in words
    )
