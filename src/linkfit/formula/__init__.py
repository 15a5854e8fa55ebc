"""This package turns a formula and a frame into the pieces of a design."""

from linkfit.formula.encoder import Encoded, Encoder, Term
from linkfit.formula.evaluate import Functions
from linkfit.formula.formula import Formula, parse_for
from linkfit.formula.learning import ColumnSample, TrainingRows
from linkfit.formula.part import Part
from linkfit.formula.syntax import dot_without

__all__ = [
    "ColumnSample",
    "Encoded",
    "Encoder",
    "Formula",
    "Functions",
    "Part",
    "Term",
    "TrainingRows",
    "dot_without",
    "parse_for",
]
