"""Which columns a path penalises, and how much."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.errors import DataError, listing, nearest
from linkfit.formula import Encoder, Part


def penalty_weights(
    part: Part, encoder: Encoder, given: Any, penalize: Sequence[str] | None, standardize: bool
) -> tuple[Floats, Mask]:
    """Return each column's penalty factor, and whether it is standardised."""
    factors = _factors(encoder, given)
    standardised = np.full(len(factors), standardize)
    if penalize is not None:
        chosen = {":".join(map(part.label, term)) for term in part.named(penalize)}
        for term in encoder.terms:
            columns = slice(term.columns.start, term.columns.stop)
            if term.label not in chosen:
                _refuse_unheeded(given, [term.label, *encoder.names[columns]])
                factors[columns] = 0
            elif not encoder.levels.keys().isdisjoint(term.factors):
                standardised[columns] = False
    return factors, standardised


def _refuse_unheeded(given: Any, names: Sequence[str]) -> None:
    if isinstance(given, Mapping) and (asked := [name for name in names if given.get(name)]):
        raise DataError(
            f"penalty_factor penalises {listing(asked)}, but penalize leaves out the term "
            f"'{names[0]}'. Add it to penalize, or take it out of penalty_factor."
        )


def _factors(encoder: Encoder, given: Mapping[str, float] | Sequence[float] | None) -> Floats:
    """Return the user's factors by column, with a zero for the intercept."""
    first, names = int(encoder.intercept), encoder.names
    factors = np.ones(len(names))
    if isinstance(given, Mapping):
        places: dict[str, Any] = {name: j for j, name in enumerate(names) if j >= first}
        places = {term.label: list(term.columns) for term in encoder.terms} | places
        for name, value in given.items():
            if name not in places:
                raise DataError(
                    f"penalty_factor names '{name}', which is not a term or a column."
                    f"{nearest(name, list(places)[:2000])} They are {listing(places, 10)}."
                )
            factors[places[name]] = _as_factors([value])[0]
    elif given is not None:
        values = _as_factors(given)
        if len(values) != len(names) - first:
            raise DataError(
                f"penalty_factor has {len(values):,} values, but the model has "
                f"{len(names) - first:,} columns to penalise: {listing(names[first:], 10)}. "
                "Give one for each, or a dict by name."
            )
        factors[first:] = values
    factors[:first] = 0
    return factors


def _as_factors(given: Any) -> Floats:
    values = np.asarray(given)
    if (
        values.ndim != 1
        or values.dtype.kind not in "biuf"
        or not (np.isfinite(values) & (values >= 0)).all()
    ):
        raise DataError(
            "penalty_factor must hold finite numbers, zero or more, in a list or a dict. To "
            "exclude a column, leave it out of the formula."
        )
    return values.astype(float)
