"""From a frame and a formula to the pieces of a design, with state that is plain JSON."""

from linkfit.formula.encoder import Encoded, Encoder, Term
from linkfit.formula.evaluate import Functions
from linkfit.formula.formula import Formula, columns_needed, parse
from linkfit.formula.learning import Rows, Sample
from linkfit.formula.part import Part
from linkfit.formula.syntax import dot_without

__all__ = [
    "Encoded",
    "Encoder",
    "Formula",
    "Functions",
    "Part",
    "Rows",
    "Sample",
    "Term",
    "columns_needed",
    "dot_without",
    "parse",
]
