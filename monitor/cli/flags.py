"""A flag for each stream setting, made from the settings' one declaration."""

import ast
import functools
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import click

from firmon.core import Settings

from .options import Command


def literal(text: str) -> Any:
    """A number, a list such as 0.9,0.2, or else a word. The settings check it."""
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def stream_settings(*names: str, **defaults: object) -> Callable[[Command], Command]:
    """Adds a flag for each of these settings, or for all, and passes those that were given on as `given`.

    `defaults` are those that the command has in place of the usual ones, for its help.
    """
    names = names or tuple(Settings.model_fields)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**others: Any) -> None:
            values = {name: others.pop(name) for name in names}
            values |= {name: False for name in names if others.pop(f"no_{name}", False)}
            command(given={name: value for name, value in values.items() if value is not None}, **others)

        for name in reversed(names):
            _add_flag(wrapper, name, defaults.get(name, Settings.model_fields[name].default))
        return wrapper

    return decorate


def _add_flag(command: Command, name: str, default: object) -> None:
    field, flag = Settings.model_fields[name], name.replace("_", "-")
    form: dict[str, Any] = {"type": literal, "metavar": "VALUE"}
    if field.annotation is bool:
        click.option(f"--no-{flag}", is_flag=True, help=f"The same as --{flag} false.")(command)
        form = {"type": bool, "is_flag": False, "flag_value": True, "metavar": "[true|false]"}
    elif get_origin(field.annotation) is Literal:
        form = {"type": click.Choice(get_args(field.annotation))}
    shown = f"  [default: {default}]".lower() if isinstance(default, str | int | float) else ""
    click.option(f"--{flag}", default=None, help=f"{field.description}{shown}", **form)(command)
