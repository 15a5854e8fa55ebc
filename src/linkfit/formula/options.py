"""These functions check a call's constant arguments, and the states of a saved model."""

import math
from typing import Any

from linkfit.errors import FormulaError


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1.7e308


def whole(name: str, value: Any, least: int, most: int) -> int:
    if not is_number(value) or value != math.floor(value) or not least <= value <= most:
        raise FormulaError(f"{name} must be a whole number from {least} to the limit of {most:,}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise FormulaError(f"{name} must be TRUE or FALSE.")
    return value


def number(name: str, value: Any) -> float:
    if not is_number(value):
        raise FormulaError(f"{name} must be a finite number.")
    return float(value)


def numbers(name: str, value: Any) -> list[float]:
    items = value if isinstance(value, tuple | list) else (value,)
    return [number(f"each of {name}", item) for item in items]


def require(holds: bool, message: str) -> None:
    if not holds:
        raise FormulaError(message)
