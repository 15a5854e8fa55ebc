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
    both = list(dict.fromkeys([*first, *second]))
    if len(both) == len(first):
        return first
    if len(both) == len(second):
        return second
    if all(levels == sorted(levels, key=_numbers_first) for levels in (first, second)):
        return sorted(both, key=_numbers_first)
    return both


def _numbers_first(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level
