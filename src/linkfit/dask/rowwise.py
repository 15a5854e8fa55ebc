"""A method with a result per row runs on a Dask frame by running on each partition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from inspect import signature
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from linkfit.arrays import Floats
from linkfit.dask import is_dask
from linkfit.dask.frames import Partition, refuse
from linkfit.dask.lazy import checked, per_partition
from linkfit.errors import DataError
from linkfit.frames import Frame
from linkfit.models.fitted import Fitted
from linkfit.models.training import Training
from linkfit.seeds import generator

Method = TypeVar("Method", bound=Callable[..., Any])
_PER_ROW = ("offset", "exposure", "weights", "trials")


def per_row(method: Method) -> Method:
    """Make the method return a lazy Dask series or frame if its rows are in a Dask frame."""

    @wraps(method)
    def either(fit: Any, *args: Any, **kwargs: Any) -> Any:
        training = fit._fitted.training
        partitioned = training is not None and not training.in_memory
        if partitioned or is_dask(args[0] if args else None) or is_dask(kwargs.get("data")):
            bound = signature(method).bind(fit, *args, **kwargs)
            bound.apply_defaults()
            given = {name: value for name, value in bound.arguments.items() if name != "self"}
            if is_dask(given.get("data")) or (partitioned and given.get("data") is None):
                return _rowwise(fit, method.__name__, given)
        return method(fit, *args, **kwargs)

    return cast(Method, either)


def require_in_memory(fitted: Fitted, what: str, data: Any = None) -> None:
    """Refuse `data`, or without it the training rows, if they are a Dask frame's."""
    if is_dask(data):
        refuse(what)
    if data is None and fitted.training is not None:
        fitted.training.require_in_memory(what)


@dataclass(frozen=True)
class _Call:
    """This calls a method on one frame, as new data or, given `localiser`, as training rows."""

    kind: type
    fitted: Fitted
    name: str
    arguments: dict[str, Any]
    localiser: Callable[[Frame], Training] | None
    entropy: int | None  # It is None unless the method draws at random.

    def __call__(self, partition: Partition) -> Any:
        return self.on(partition, partition.number)

    def on(self, frame: Frame, number: int) -> Any:
        fitted, arguments = self.fitted, dict(self.arguments)
        if self.entropy is not None:
            arguments["seed"] = np.random.default_rng([self.entropy, number])
        if self.localiser is None:
            arguments["data"] = frame
        else:
            fitted = replace(fitted, training=self.localiser(frame))
        found = getattr(self.kind(fitted), self.name)
        return found(**arguments) if callable(found) else found


def _rowwise(fit: Any, name: str, arguments: dict[str, Any]) -> Any:
    fitted, data = fit._fitted, arguments.pop("data", None)
    if arguments.get("scale") == "pmf" and arguments.get("upto") is None:
        refuse("scale='pmf' without upto=")
    if name == "simulate" and fitted.random is not None and _has_new_groups(arguments, data):
        refuse("A draw that all the rows of a new group share")
    also = _named_columns(arguments)
    entropy = int(generator(arguments["seed"]).integers(2**63)) if "seed" in arguments else None
    source = fitted.training.source if data is None else None
    localiser = None if source is None else fitted.training.localiser
    columns = [*(_columns(fitted, data, arguments) if source is None else source.columns), *also]
    call = _Call(type(fit), fitted.without_rows, name, arguments, localiser, entropy)
    # A row with every value missing shows the result's columns, and any fault in the arguments.
    blank = Frame.of(dict.fromkeys([*columns, "(row)"], np.array([np.nan])))
    example = call.on(blank, 0) if data is None else getattr(fit, name)(data=blank, **arguments)
    if isinstance(example, np.ndarray):
        example = _labelled_predictions(fitted, example, arguments["scale"])
    if source is None:
        return per_partition(data, columns, call, example)
    return per_partition(source.data, columns, checked(source, call), example)


def _has_new_groups(arguments: dict[str, Any], data: Any) -> bool:
    may_be_unseen = data is not None and arguments["unseen"] == "average"
    return arguments["random"] == "average" or (arguments["random"] == "fitted" and may_be_unseen)


def _labelled_predictions(fitted: Fitted, values: Floats, scale: str) -> pd.Series | pd.DataFrame:
    """Dask may put rows in any order, so an array, which has no labels, would not find its own."""
    if values.ndim == 1:
        return pd.Series(values, name="prediction")
    if scale == "pmf":
        return pd.DataFrame(values)
    names = fitted.response.classes if scale == "response" else fitted.labels.groups
    return pd.DataFrame(values, columns=list(dict.fromkeys(names or ())))


def _named_columns(arguments: dict[str, Any]) -> list[str]:
    given = {keyword: arguments.get(keyword) for keyword in _PER_ROW}
    for keyword, value in given.items():
        if not isinstance(value, str | Real | None):
            raise DataError(
                f"With a Dask frame, {keyword}= takes a column's name or a number here. "
                "Make the values a column of the frame."
            )
    return [value for value in given.values() if isinstance(value, str)]


def _columns(fitted: Fitted, data: Any, arguments: dict[str, Any]) -> tuple[str, ...]:
    """List the columns that predictions read. The method itself reports one that is absent."""
    encoding, present = fitted.encoding, list(map(str, getattr(data, "columns", ())))
    encoders = encoding.encoders_for(arguments["random"])
    needed = [name for encoder in encoders for name in encoder.variables]
    own = [encoding.offset, encoding.exposure, encoding.weights]
    own += [name for grouping in encoding.all_groupings for name in grouping.variables]
    needed += [name for name in own if name in present and name is not None]
    return tuple(dict.fromkeys(needed or present[:1]))
