"""A result per row becomes a lazy Dask series or frame, under the labels of its rows."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.dask.fingerprints import changed_error, fingerprint
from linkfit.dask.frames import Partition
from linkfit.dask.source import DaskSource, projected
from linkfit.threads import numerics

Compute = Callable[[Partition], Any]


def per_partition(
    data: Any, columns: Iterable[str], compute: Compute, example: pd.Series | pd.DataFrame
) -> Any:
    """Map `compute` over the partitions. The result has the name or the columns of `example`."""
    from dask.dataframe.utils import make_meta

    data = projected(data, columns)
    nothing = example[:0].set_axis(make_meta(data).index)
    task = partial(_computed, compute, nothing)
    return data.map_partitions(task, meta=nothing, enforce_metadata=False)


def checked(source: DaskSource, compute: Compute) -> Compute:
    """Wrap `compute`, so that it refuses rows that have changed since the fit."""
    if source.fingerprints is None:
        return compute
    if source.is_mixed:  # No partition can be checked alone, so all are checked now.
        source.partitions().fold(_nothing)
        return compute
    in_order = [source.fingerprints[k].rows for k in sorted(source.fingerprints)]
    ends = np.cumsum([np.zeros(1, np.uint64), *in_order])
    return partial(_if_unchanged, source.columns, ends, compute)


def _nothing(partition: Partition) -> None:
    return None


def _if_unchanged(
    columns: tuple[str, ...], ends: Any, compute: Compute, partition: Partition
) -> Any:
    """Dask may have joined neighbouring partitions, whose fingerprints then add up."""
    if not np.isin(ends + fingerprint(partition, columns).rows, ends).any():
        raise changed_error(partition.number)
    return compute(partition)


def _computed(
    compute: Compute, nothing: Any, data: pd.DataFrame, partition_info: dict[str, Any] | None = None
) -> Any:
    if not len(data):
        return nothing
    with numerics():
        values = compute(Partition(data, (partition_info or {}).get("number", 0)))
    if not isinstance(values, np.ndarray):
        return values.set_axis(data.index)
    if values.ndim == 1:
        return pd.Series(values, data.index, name=nothing.name, copy=False)
    return pd.DataFrame(values, data.index, nothing.columns, copy=False)
