"""Importing the packages that only some features need."""

import importlib
from typing import Any

from linkfit.errors import LinkfitError


class MissingExtraError(LinkfitError, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str) -> Any:
    """The imported module, or an error that says which of linkfit's extras installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which did not import ({error}). "
            f'Install it with: pip install "linkfit[{extra}]"'
        ) from error
