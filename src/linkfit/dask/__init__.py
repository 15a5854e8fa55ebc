"""This package fits models to Dask frames. It imports Dask only once it is given one."""

import sys
from typing import Any


def is_dask(data: Any) -> bool:
    """Tell whether this is a Dask frame or series."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame | module.Series)
