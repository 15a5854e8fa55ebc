"""Mixed models against each other, by maximum likelihood and with one approximation for all."""

from collections.abc import Sequence
from dataclasses import replace

from linkfit.errors import DataError, listing
from linkfit.inference import criteria
from linkfit.models.fitted import Fitted


def comparable_logliks(fits: Sequence[Fitted], what: str) -> list[float]:
    """Refit any that is restricted, or that has another rule than the crudest among them.

    A restricted likelihood depends on the fixed terms, and Laplace's error does not cancel beside
    an exact integral.
    """
    solved = (fitted.rows_for(what).mixed for fitted in fits)
    problems = [None if pair is None else pair[0] for pair in solved]
    points = min((own.points for own in problems if own and own.points), default=None)
    found = []
    for fitted, own in zip(fits, problems, strict=True):
        if own is None or not (own.reml or (own.points != points and not own.is_linear)):
            found.append(criteria.loglik(fitted))
        else:
            found.append(replace(own, reml=False, points=points).solve().loglik)
    return found


def without_modes(fitted: Fitted) -> Fitted:
    """Return the fit with its rows as the user gave them, without the modes among the offsets."""
    if fitted.training is None or fitted.training.mixed is None:
        return fitted
    return replace(
        fitted, training=replace(fitted.training, problem=fitted.training.mixed[0].problem)
    )


def added_variances(small: Fitted, big: Fitted) -> int:
    """Count the random effects that only the big model has, or refuse if it lacks any."""
    inner, outer = _blocks(small), _blocks(big)
    for key, name, columns in inner:
        if not any(key == other and columns <= more for other, _, more in outer):
            correlated = "correlated " * (len(columns) > 1)
            raise DataError(
                f"The models are not nested: the first has {correlated}random effects of "
                f"{listing(sorted(columns))} by '{name}', which the second lacks. Give the smaller "
                "model first, or compare them with linkfit.rank."
            )
    return sum(len(block[2]) for block in outer) - sum(len(block[2]) for block in inner)


def _blocks(fitted: Fitted) -> list[tuple[object, str, set[str]]]:
    return [
        ((own.part, frozenset(own.variables)), own.name, {own.columns[j] for j in block})
        for own in fitted.encoding.groupings
        for block in own.blocks
    ]
