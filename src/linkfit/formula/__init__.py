"""From a frame and a formula to the pieces of a design, with state that is plain JSON."""

from linkfit.formula.columns import Column, Factor, Level, as_factor, as_numbers, match_levels
from linkfit.formula.convert import as_column
from linkfit.formula.encoder import Encoded, Encoder, Term
from linkfit.formula.evaluate import Functions
from linkfit.formula.formula import Formula, columns_needed, parse
from linkfit.formula.frame import Frame, grouping
from linkfit.formula.lessons import Rows, Sample
from linkfit.formula.part import Part
from linkfit.formula.syntax import dot_without

__all__ = [
    "Column",
    "Encoded",
    "Encoder",
    "Factor",
    "Formula",
    "Frame",
    "Functions",
    "Level",
    "Part",
    "Rows",
    "Sample",
    "Term",
    "as_column",
    "as_factor",
    "as_numbers",
    "columns_needed",
    "dot_without",
    "grouping",
    "match_levels",
    "parse",
]
