"""Frames that each hold some of the rows, and may each know some of the levels, are stacked."""

from collections.abc import Sequence
from typing import Any

import pandas as pd


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put the frames one under another, and join categories that differ between them."""
    frames = list(frames)
    for name in frames[0].columns:
        kinds = [frame[name].dtype for frame in frames]
        if all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
            if all(kind.categories.identical(kinds[0].categories) for kind in kinds[1:]):
                continue
            levels = kinds[0].categories.tolist()
            for kind in kinds[1:]:
                levels = joined_levels(levels, kind.categories.tolist())
            frames = [_with_categories(frame, name, levels) for frame in frames]
    return pd.concat(frames)


def _with_categories(frame: pd.DataFrame, name: Any, levels: list[Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame[name] = frame[name].cat.set_categories(levels)
    return frame


def joined_levels(first: list[Any], second: list[Any]) -> list[Any]:
    """Merge two lists of levels in an order that both keep, which is sorted if both are."""
    both = first if first == second else list(dict.fromkeys([*first, *second]))
    if len(both) == len(first):
        return first
    if len(both) == len(second):
        return second
    key = None if len(set(map(type, both))) == 1 else _numbers_first  # A key is far slower.
    if all(levels == sorted(levels, key=key) for levels in (first, second)):
        return sorted(both, key=key)
    return both


def _numbers_first(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level
