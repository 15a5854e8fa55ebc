"""A result per row as a lazy Dask collection that is partitioned like its rows."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.partitions.frames import Partition, Source, changed_error, untuned
from linkfit.threads import numerics


def per_partition(
    source: Source, also: Iterable[str], compute: Callable[[Partition], Any], example: Any
) -> Any:
    """A Dask array, series or frame, as `example` is a NumPy or pandas one."""
    data = source.projected(also)
    nothing = _labelled(example[:0], data._meta.index)
    ends = (
        None if source.checksums is None else np.cumsum(np.array([0, *source.checksums], np.uint64))
    )
    task = partial(_computed, compute, nothing, source.columns, ends)
    lazy = data.map_partitions(task, meta=nothing, enforce_metadata=False)
    if not isinstance(example, np.ndarray):
        return lazy
    with untuned():
        return lazy.to_dask_array()


def _computed(
    compute: Callable[[Partition], Any],
    nothing: Any,
    columns: tuple[str, ...],
    ends: Any,
    data: pd.DataFrame,
    partition_info: dict[str, Any] | None = None,
) -> Any:
    if not len(data):
        return nothing
    partition = Partition(data, (partition_info or {}).get("number", 0))
    with numerics():
        # Dask may have joined neighbouring partitions, whose checksums then add up.
        if (
            ends is not None
            and not np.isin(ends + np.uint64(partition.checksum(columns)), ends).any()
        ):
            raise changed_error(partition.number)
        return _labelled(compute(partition), data.index)


def _labelled(values: Floats | pd.Series | pd.DataFrame, index: pd.Index) -> Any:
    if isinstance(values, np.ndarray):
        return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index, copy=False)
    return values.set_axis(index)
