"""Options come in groups: a command takes a dataclass, and Typer sees its fields."""

from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from linkfit.errors import DataError


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, so that each parameter that is a dataclass is replaced by its fields."""
    parameters: list[Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(kind := parameter.annotation):
            groups[name] = kind
            parameters += signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def gathered(**given: Any) -> None:
        made = {
            name: kind(**{field.name: given.pop(field.name) for field in fields(kind)})
            for name, kind in groups.items()
        }
        command(**given, **made)

    flat = Signature([parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters])
    gathered.__signature__ = flat  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered


def chosen(group: Any, *names: str) -> dict[str, Any]:
    """Return those of the named options, or of all options, that the user gave."""
    values = {name: getattr(group, name) for name in names or vars(group)}
    return {name: v for name, v in values.items() if not (v is None or v is False or v == [])}


def refuse_without(needed: str, given: Collection[str]) -> None:
    """Refuse any `given` options, as the one that they qualify is absent."""
    if given:
        raise DataError(f"--{min(given)} goes with {needed}. Add that, or leave it out.")


def refuse_others(group: Any, allowed: set[str], what: str) -> None:
    """An option that would have no effect is an error."""
    for name in chosen(group):
        if name not in allowed:
            flag = "lambda" if name == "lam" else name.replace("_", "-")
            raise DataError(f"--{flag} does not go with {what}. Leave it out.")
