"""A fitted model from its record. Every type and shape is checked; a fault is a ValueError."""

import numpy as np

from linkfit.families.family import PowerVariance
from linkfit.formula import Encoder, Formula
from linkfit.io.saved.likelihoods import Own, read_likelihood, require_used
from linkfit.io.saved.values import Fields
from linkfit.io.saved.writing import ROW_COLUMNS
from linkfit.models.encoding import Encoding, Predictor
from linkfit.models.fitted import (
    Finding,
    Fitted,
    Labels,
    Posterior,
    Response,
    Sandwich,
    Shrinkage,
    Statistics,
)
from linkfit.solve.centring import Centring, InterceptIndex
from linkfit.solve.covariance import Covariance
from linkfit.solve.estimate import Estimate
from linkfit.solve.recession import RecessionCone

_KINDS = ("lm", "glm", "multinomial", "ordinal", "zeroinfl", "hurdle")
_LEVELS = (str, int, float, bool)
_MOST_CLASSES, _LARGEST = 100, 1e300
_OUTCOMES = ("rarest_outcomes", "commonest_outcomes", "total_outcomes")


def from_record(record: object, own: Own) -> Fitted:
    model = Fields(record, "model")
    kind = model.choice("kind", _KINDS)
    method = model.choice("method", ("ml", "firth", "penalised", "bayes"))
    response = _response(model.fields("response"), kind)
    likelihood, count = read_likelihood(model.fields("likelihood"), kind, len(response[1]), own)
    require_used(own, likelihood)
    encoding = _encoding(model, own, 2 if kind in ("zeroinfl", "hurdle") else 1)
    model.ensure(len(encoding.predictors) == count, "predictors")
    estimate = _estimate(model, encoding)
    width, statistics = estimate.centring.width, model.fields("statistics")
    model.ensure(model.has("covariance") != (method == "penalised"), "covariance")
    model.ensure(model.has("penalty") == (method == "penalised"), "penalty")
    model.ensure(model.has("posterior") == (method == "bayes"), "posterior")
    model.ensure(kind == "glm" or method in ("ml", "penalised"), "method")
    labels = _labels(model.fields("coefficients"), kind, response, encoding)
    missing = statistics.fields("missing")
    fitted = Fitted(
        *(kind, encoding, response, likelihood, labels, estimate),
        covariance=_covariance(model.fields("covariance"), width)
        if method != "penalised"
        else None,
        numbers=_numbers(statistics, width),
        method=method,
        sandwich=_sandwich(model.fields("sandwich"), width) if model.has("sandwich") else None,
        whitened=model.fields("response").take("correlated", bool),
        warned=tuple(
            Finding(*(finding.take(key, str) for key in Finding._fields))
            for finding in model.each("warnings")
        ),
        missing={name: missing.count(name) for name in missing.record},
        sampling=encoding.sampling_weights is not None,
        shrinkage=_shrinkage(model.fields("penalty")) if method == "penalised" else None,
        posterior=_posterior(model.fields("posterior"), width) if method == "bayes" else None,
        known=_known(statistics),
    )
    powered = fitted.glm is not None and isinstance(fitted.glm.family, PowerVariance)
    model.ensure(not encoding.summed or (powered and encoding.exposure), "response")
    _check_estimates(model.fields("coefficients"), fitted)
    return fitted


def _response(record: Fields, kind: str) -> Response:
    classes = record.listed("classes", *_LEVELS)
    allowed = range(2, _MOST_CLASSES + 1) if kind in ("multinomial", "ordinal") else (0, 2)
    record.ensure(len(classes) in allowed and len(set(classes)) == len(classes), "classes")
    "".join(map(str, classes)).encode()  # JSON can spell half a character, which pandas refuses
    return Response(record.take("name", str), tuple(classes), record.take("fractional", bool))


def _encoding(model: Fields, own: Own, parts: int) -> Encoding:
    formula = Formula.from_record(model["formula"], own.functions)
    model.ensure(len(model.take("parts", list)) == len(formula.parts) == parts, "parts")
    encoders = tuple(Encoder.from_record(part, own.functions) for part in model["parts"])
    predictors = []
    for record in model.each("predictors"):
        part = record.count("part", 0, parts - 1) if record.has("part") else None
        record.ensure(part is not None or not record.has("columns"), "columns")
        columns = _columns(record, encoders[part or 0]) if record.has("columns") else None
        predictors.append(Predictor(part, columns, record.take("takes_offset", bool)))
    named = model.fields("row_columns")
    per_row = {keyword: named.take(keyword, str) for keyword in ROW_COLUMNS if named.has(keyword)}
    summed = model.fields("response").take("summed", bool)
    return Encoding(formula, encoders, tuple(predictors), summed, **per_row)


def _columns(record: Fields, encoder: Encoder) -> tuple[int, ...]:
    columns = record.positions("columns", len(encoder.names)).tolist()
    taken = set(columns)
    shares = ({j in taken for j in term.columns} for term in encoder.terms)
    record.ensure(all(len(share) < 2 for share in shares), "columns", "splits a term")
    return tuple(columns)


def _estimate(model: Fields, encoding: Encoding) -> Estimate:
    records = model.each("predictors")
    sizes = [len(encoding.names(k)) for k in range(len(records))]
    width, centres, coefs, intercepts = sum(sizes), [], [], []
    for record, size in zip(records, sizes, strict=True):
        centres.append(record.vector("centres", size))
        coefs.append(record.vector("coefficients", size))
        places, sign = record.positions("intercepts", width), record.count("sign", -1, 1)
        record.ensure(sign and (len(places) or not centres[-1].any()), "intercepts")
        intercepts.append(InterceptIndex(tuple(places.tolist()), float(sign)))
    aliasing, separation = (
        _limit(model.fields(key), width) if model.has(key) else None
        for key in ("aliasing", "separation")
    )
    centring, aliased = (
        Centring(tuple(centres), tuple(intercepts)),
        model.positions("aliased", width),
    )
    return Estimate(centring, np.concatenate(coefs), aliased, aliasing, separation)


def _limit(record: Fields, width: int) -> RecessionCone:
    directions, cone = record.sparse("directions"), record.sparse("cone")
    record.ensure(directions.shape[0] == width and 0 < directions.shape[1] <= width, "directions")
    record.ensure(cone.shape[1] == directions.shape[1] and np.diff(cone.indptr).all(), "cone")
    return RecessionCone(directions, cone)


def _labels(record: Fields, kind: str, response: Response, encoding: Encoding) -> Labels:
    names = record.listed("names", str)
    two_part = kind in ("zeroinfl", "hurdle")  # a third predictor is log theta, which is not shown
    sizes = [len(encoding.names(k)) for k in range(2 if two_part else len(encoding.predictors))]
    record.ensure(len(names) == sum(sizes), "names")
    record.ensure(record.has("groups") == (two_part or kind == "multinomial"), "groups")
    if not record.has("groups"):
        return Labels(names)
    groups = record.listed("groups", *_LEVELS)
    known = {"count", "zero"} if two_part else set(response.classes)
    record.ensure(len(groups) == len(names) and set(groups) <= known, "groups")
    return Labels(names, groups)


def _check_estimates(record: Fields, fitted: Fitted) -> None:
    """Those written for other readers must be the ones that the predictors amount to."""
    written, estimate = record.vector("estimates", len(fitted.index), False), fitted.estimate
    with np.errstate(all="ignore"):
        rounding = 1e-9 * np.abs(np.concatenate(estimate.centring.centres) * estimate.coef).sum()
        agree = np.isfinite(rounding) and np.allclose(fitted.coef, written, 1e-9, rounding, True)
    record.ensure(agree, "estimates")


def _numbers(record: Fields, width: int) -> Statistics:
    numbers = Statistics(
        nobs=record.count("nobs", 1),
        rows=record.count("rows", 1),
        n_missing=record.count("n_missing"),
        rank=record.count("rank", 0, width),
        deviance=record.number("deviance", 0),
        pearson=record.number("pearson_chi2", 0),
        dispersion=record.number("dispersion", 0),
        iterations=record.count("iterations"),
        df_pearson=record.number("df_pearson", -width),
        separated_rows=record.count("separated_rows"),
    )
    if not record.has("shape"):
        return numbers
    shape = record.fields("shape")
    return numbers._replace(
        shape=shape.choice("name", ("theta", "power")),
        shape_value=shape.number("estimate", 0),
        shape_se=shape.number("se", 0),
    )


def _known(statistics: Fields) -> dict[str, float]:
    checks = statistics.fields("checks")
    known = {key: checks.number(key) for key in checks.record}
    if outcomes := known.keys() & set(_OUTCOMES):
        rarest, commonest, total = (checks.number(key, 0) for key in _OUTCOMES)
        checks.ensure(rarest <= commonest <= total < np.inf, min(outcomes))
    return known | {key: statistics.number(key) for key in ("null_deviance", "loglik")}


def _covariance(record: Fields, width: int) -> Covariance:
    root = record.matrix("root", rows=width)
    diagonal = record.vector("diagonal", width, finite=False) if record.has("diagonal") else None
    for key, cells in ("root", root), ("diagonal", root[:0] if diagonal is None else diagonal):
        # All are NaN in a fit with no residual degrees of freedom.
        record.ensure((abs(cells) < _LARGEST).all() or np.isnan(cells).all(), key, "is not finite")
    signs = record.vector("signs", root.shape[1]) if record.has("signs") else None
    record.ensure(signs is None or (np.abs(signs) == 1).all(), "signs", "is not all 1 and -1")
    return Covariance(root, diagonal, signs)


def _sandwich(record: Fields, width: int) -> Sandwich:
    return Sandwich(
        record.take("label", str),
        record.number("df", 0) if record.has("df") else None,
        record.count("clusters", 2) if record.has("clusters") else None,
        _covariance(record.fields("missed"), width) if record.has("missed") else None,
        record.vector("noise", width, finite=False) if record.has("noise") else None,
        record.take("hotelling", bool),
    )


def _shrinkage(record: Fields) -> Shrinkage:
    record.ensure(record.number("l1_ratio", 0) <= 1, "l1_ratio", "is out of range")
    return Shrinkage(record.number("lambda", 0), record.number("l1_ratio"))


def _posterior(record: Fields, width: int) -> Posterior:
    draws, chains = record.matrix("draws", columns=width), record.count("chains", 1)
    record.ensure(
        len(draws) >= 4 * chains and len(draws) % chains == 0 and np.isfinite(draws).all(), "draws"
    )
    extras = {
        extra.choice("name", ("dispersion", "theta", "power")): extra.vector("draws", len(draws))
        for extra in record.each("extras")
    }
    ess = record.vector("ess", width + len(extras), finite=False)
    unbounded = tuple(record.positions("unbounded", width).tolist())
    return Posterior(draws, extras, ess, chains, record.take("sampler", str), unbounded)
