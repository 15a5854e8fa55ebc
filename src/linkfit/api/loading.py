"""A fit from a file."""

import os

from linkfit.api.fits import Fit, GLMFit, LinearFit, MultinomialFit, OrdinalFit, ZeroFit
from linkfit.api.fitters.bayesian import BayesFit
from linkfit.errors import FormulaError
from linkfit.families.family import Family
from linkfit.families.links import Link
from linkfit.formula import Functions
from linkfit.io.saved.envelope import damaged, read_model
from linkfit.io.saved.likelihoods import Own, OwnCodeError
from linkfit.io.saved.migration import from_version_1
from linkfit.io.saved.reading import from_record

_FITS: dict[str, type[Fit]] = {
    "lm": LinearFit,
    "glm": GLMFit,
    "multinomial": MultinomialFit,
    "ordinal": OrdinalFit,
    "zeroinfl": ZeroFit,
    "hurdle": ZeroFit,
}


def load(
    path: str | os.PathLike[str],
    *,
    family: Family | None = None,
    link: Link | None = None,
    functions: Functions | None = None,
) -> Fit:
    """Read a fit that `save` wrote. It does tables, tests, predictions and intervals.

    No code is run from the file, so a `family`, `link` or `functions` of your own must be passed
    again. A file that is damaged, altered or too new raises a `DataError`.
    """
    version, record = read_model(path)
    try:
        record = from_version_1(record) if version == 1 else record
        fitted = from_record(record, Own(family, link, functions))
    except (OwnCodeError, FormulaError):  # the file is sound, and the caller's code is lacking
        raise
    except (ValueError, OverflowError) as error:
        raise damaged(path, str(error).partition(". ")[0].rstrip(".")) from None
    return (BayesFit if fitted.method == "bayes" else _FITS[fitted.kind])(fitted)
