"""Importing the packages that only some features need."""

import importlib
from typing import Any

from linkfit.errors import LinkfitError

# Named outright, so that the line works however linkfit itself was installed.
PACKAGES = {
    "sklearn": "scikit-learn",
    "dask": "dask[dataframe,distributed]",
    "parquet": "pyarrow",
    "stats-files": "pyreadstat",
    "arviz": "arviz",
}


class MissingExtraError(LinkfitError, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str) -> Any:
    """The imported module, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, of the extra linkfit[{extra}], which did not import ({error}). "
            f'Install it with: pip install "{PACKAGES[extra]}"'
        ) from error
