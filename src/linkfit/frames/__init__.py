"""This package gives one view of pandas, polars and Arrow frames, as numbers and factors."""

from linkfit.frames.columns import Column, Factor, Level, as_factor, as_numbers, match_levels
from linkfit.frames.convert import as_column
from linkfit.frames.frame import Frame, grouping

__all__ = [
    "Column",
    "Factor",
    "Frame",
    "Level",
    "as_column",
    "as_factor",
    "as_numbers",
    "grouping",
    "match_levels",
]
