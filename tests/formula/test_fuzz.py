"""Whatever the text or the record, the outcome is a finite matrix or a LinkfitError."""

import copy
import random
from contextlib import suppress

import numpy as np
from formula.matrices import dense, learn, loaded, parse, saved
from numpy.testing import assert_array_equal

from linkfit.errors import LinkfitError
from linkfit.frames import Frame
from linkfit.io.saved.formulas import read_encoder, read_formula, write_encoder, write_formula
from linkfit.io.saved.schema import EncoderRecord, FormulaRecord
from linkfit.io.saved.values import from_json, to_json

FRAME = Frame.of(
    {
        "y": np.arange(9.0),
        "x": [0.5, 1, 2, None, 4, 5, 6, 7, 1e3],
        "k": np.arange(9, dtype=np.int8) % 3,
        "g": [*"abcabcab", None],
        "ok": np.arange(9) < 4,
        "day": np.arange(9).astype("datetime64[D]"),
    }
)
ATOMS = (
    "x x x k k g g ok day . 0 1 2 3 0.5 1e308 1e999 'a' '' TRUE NULL Inf contr.sum c(1,2) c() `x`"
)
OPERATORS = "+ + + - * / : ^ ** %in% %% < == != & |"
CALLS = (
    "I I C factor relevel poly bs ns scale cut log round pmin ifelse offset cbind c mean quantile"
)
KEYWORDS = "df knots degree raw ref levels labels center scale right Boundary.knots base x"
JUNK = [
    None,
    True,
    -1,
    0,
    2,
    2.0,
    10**400,
    1e308,
    float("nan"),
    "",
    "x",
    "I(",
    [],
    [[]],
    {},
    [1, "a"],
]


def expression(rng, depth):
    roll = rng.random()
    if depth == 0 or roll < 0.3:
        return rng.choice(ATOMS.split())
    if roll < 0.55:
        left, right = expression(rng, depth - 1), expression(rng, depth - 1)
        return f"{left} {rng.choice(OPERATORS.split())} {right}"
    if roll < 0.65:
        return rng.choice(["({})", "-{}", "!{}", "[{}]"]).format(expression(rng, depth - 1))
    args = [rng.choice(["x", "k", "g", expression(rng, depth - 1)])]
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        keyword = rng.choice(["", rng.choice(KEYWORDS.split()) + "="])
        args.append(keyword + expression(rng, rng.randrange(depth)))
    return f"{rng.choice(CALLS.split())}({', '.join(args)})"


def random_formula(rng):
    text = f"{'y' if rng.random() < 0.8 else expression(rng, 2)} ~ {expression(rng, 3)}"
    if rng.random() < 0.15:
        at = rng.randrange(len(text))
        text = (
            text[:at] + rng.choice("()[]`'\"\\,=~%.{\0\n²٣\ud800") + text[at + rng.randrange(2) :]
        )
    return text


def try_formula(text):
    """Whether the formula is accepted; one that is must survive being saved."""
    try:
        formula = parse(text, FRAME)
        formula.response(FRAME)
        encoder = formula.parts[0].learn(FRAME)
        columns = dense(encoder, FRAME)
    except LinkfitError:
        return False
    missing = encoder.encode(FRAME).missing
    assert np.isfinite(columns if missing is None else columns[~missing]).all(), text
    assert_array_equal(dense(loaded(saved(encoder)), FRAME), columns, text)
    assert read_formula(write_formula(formula), None).parts[0].labels == formula.parts[0].labels
    return True


def damaged(record, rng):
    holder = record = copy.deepcopy(record)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
            break
        holder = holder[key]
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice([*JUNK, {"expression": expression(rng, 2)}])
    return record


def read_or_none(read, record, kind):
    with suppress(ValueError):  # `load` reports it as damage.
        return read(from_json(record, kind), None)


def try_records(rng, count):
    """How many of the damaged records are refused as they are read."""
    text = "scale(y) ~ g * poly(x, 2) + ns(x, 2) + C(k, Sum) + cut(x - mean(x), 2) + offset(k)"
    encoder, formula = to_json(
        [write_encoder(learn(text, FRAME)), write_formula(parse(text, FRAME))]
    )
    refused = 0
    for _ in range(count):
        if found := read_or_none(read_formula, damaged(formula, rng), FormulaRecord):
            with suppress(LinkfitError):
                found.response(FRAME)
        if found := read_or_none(read_encoder, damaged(encoder, rng), EncoderRecord):
            assert found.variables
            with suppress(LinkfitError):
                dense(found, FRAME)
        refused += found is None
    return refused


def test_random_formulas():
    rng = random.Random(0)
    assert 300 < sum(try_formula(random_formula(rng)) for _ in range(3000)) < 2700


def test_damaged_records():
    assert try_records(random.Random(0), 500) > 300
