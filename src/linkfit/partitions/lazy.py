"""A result per partition as one lazy Dask collection."""

from typing import Any

import numpy as np
import pandas as pd

from linkfit.partitions.parts import Parts


def collection(results: Parts[Any], example: Any, data: Any) -> Any:
    """A Dask array, series or frame that is like `example` and is partitioned like `data`."""
    import dask.array as da
    import dask.dataframe as dd

    if isinstance(example, np.ndarray):
        shape, nothing = (np.nan, *example.shape[1:]), example[:0].copy()
        blocks = results.otherwise(nothing).delayed()
        return da.concatenate([da.from_delayed(b, shape, meta=nothing) for b in blocks])
    assert isinstance(example, pd.Series | pd.DataFrame)
    nothing = example.iloc[:0].set_axis(data._meta.index)
    divisions = data.divisions if len(results.keys) == data.npartitions else None
    return dd.from_delayed(
        results.otherwise(nothing).delayed(), nothing, divisions, verify_meta=False
    )
