"""Models that could not be fitted in any reasonable memory, refused before the work begins."""

from linkfit.design.design import eliminated_width
from linkfit.errors import DataError
from linkfit.formula.calls import factor_call
from linkfit.formula.syntax import spell
from linkfit.models.encoding import Columns, Encoding

MOST_CELLS = 2**27  # The information matrix is copied a few times, and each copy may take 1 GB.
MOST_COLUMNS_PAST_ROWS = 500
IDENTIFIER_LEVELS = 200


def refuse_too_large(encoding: Encoding, columns: Columns, n: int) -> None:
    widths = [sum(piece.width for piece in pieces) for pieces in columns.pieces]
    if sum(widths) < IDENTIFIER_LEVELS:
        return
    for encoder in encoding.encoders:
        for name, levels in encoder.levels.items():
            if len(levels) >= max(IDENTIFIER_LEVELS, 0.9 * n):
                raise DataError(
                    f"'{name}' has {len(levels):,} levels in {n:,} rows, so it identifies rows "
                    "rather than groups. Leave it out of the formula."
                )
    cells = sum(widths) * (sum(widths) - eliminated_width(columns.pieces[0]))
    absorbed = 0 if encoding.absorbed is None else encoding.absorbed.width
    if cells > MOST_CELLS:
        cause = f"would need {cells * 8e-9:,.1f} GB for each copy of its information matrix"
    elif max(widths) - absorbed > max(n, MOST_COLUMNS_PAST_ROWS):
        cause = f"has more columns than its {n:,} rows can determine"
    else:
        return
    terms = sorted(encoding.terms, key=lambda term: -len(term.columns))[:2]
    widest = " and ".join(f"'{term.label}' ({len(term.columns):,})" for term in terms)
    raise DataError(
        f"This model of {sum(widths):,} coefficients {cause}. Its widest terms are {widest}. "
        + (_absorbing(encoding) or "Drop or merge levels, or fit it with a penalty: linkfit.path.")
    )


def _absorbing(encoding: Encoding) -> str:
    """Suggest the formula that absorbs the wide factors, if the model has any and one predictor."""
    formula, learned = encoding.formula, encoding.encoders[0].learned
    kept, factors = list[str](), [":".join(map(spell, names)) for names in formula.absorbed]
    for term, product in zip(encoding.terms, learned.terms.products, strict=False):
        names = [factor_call(v).inner for v in product if v in learned.codings]
        is_plain = len(names) == len(product) and all(isinstance(name, str) for name in names)
        if is_plain and len(term.columns) >= IDENTIFIER_LEVELS:
            factors.append(":".join(map(spell, names)))
        else:
            kept.append(":".join(map(spell, product)))
    is_possible = len(encoding.predictors) == 1 and not (formula.random or formula.has_smooths)
    if not is_possible or len(factors) == len(formula.absorbed):
        return ""
    terms = " + ".join([*kept, *map(spell, learned.terms.offsets)]) or "1"
    text = f"{spell(formula.left)} ~ {terms if len(terms) < 300 else '...'} | {' + '.join(factors)}"
    return f"If their levels need no standard errors, absorb them in lm() or glm(): {text}"
