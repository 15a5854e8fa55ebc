"""A fit from a file."""

import os

from linkfit.api.fits import Fit, fit_of
from linkfit.errors import FormulaError
from linkfit.families.family import Family
from linkfit.families.links import Link
from linkfit.families.records import OwnCode, OwnCodeError
from linkfit.formula import Functions
from linkfit.io.saved.envelope import damaged, read_model
from linkfit.io.saved.migration import from_version_1
from linkfit.io.saved.reading import from_record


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
    (version, record), code = read_model(path), OwnCode(family, link)
    try:
        record = from_version_1(record, code, functions) if version == 1 else record
        return fit_of(from_record(record, code, functions))
    except (OwnCodeError, FormulaError):  # The file is sound, and the caller's code is lacking.
        raise
    except (ValueError, OverflowError) as error:
        raise damaged(path, str(error).partition(". ")[0].rstrip(".")) from None
    except (LookupError, TypeError, AttributeError) as error:
        raise damaged(path, f"an entry is absent or unknown ({error!s:.60})") from None
