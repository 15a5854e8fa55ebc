"""Rows that lie in the partitions of a Dask frame. Dask is imported only once one is given."""

import sys
from typing import Any


def is_dask(data: Any) -> bool:
    """Whether this is a Dask frame or series."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame | module.Series)
