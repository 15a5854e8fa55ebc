import json
import pickle

import numpy as np
import pandas as pd
import pytest
from formula.matrices import dense, learn, loaded, matrix, parse, saved
from numpy.testing import assert_allclose, assert_array_equal

from linkfit.design.pieces import DenseColumns, Indicators
from linkfit.errors import DataError, FormulaError
from linkfit.frames import Frame
from linkfit.io.saved.formulas import read_formula, write_formula
from linkfit.io.saved.schema import FormulaRecord
from linkfit.io.saved.values import from_json, to_json

DATA = pd.DataFrame(
    {
        "y": [1.0, 0, 3, 2, 5, 4],
        "age": [20.0, 30, 40, 50, 60, 70],
        "race": ["white", "black", "other"] * 2,
        "k": [5, 5, 6, 6, 7, 7],
        "smoke": [True, False] * 3,
    }
)
FRAME = Frame.of(DATA)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("C(race)", "race[T.other] race[T.white]"),
        ("C(race, ref='white')", "race[T.black] race[T.other]"),
        ("C(race, Treatment(reference='white'))", "race[T.black] race[T.other]"),
        ("C(race, contr.sum)", "race[S.black] race[S.other]"),
        ("relevel(factor(k), 7.0)", "k[T.5] k[T.6]"),
        ("k + C(k)", "k C(k)[T.6] C(k)[T.7]"),
        ("smoke + scale(age)", "smoke[T.True] scale(age)"),
        ("cut(age, 2)", "cut(age, 2)[T.(45,70.05]]"),
    ],
)
def test_column_names(right, names):
    assert " ".join(learn(f"y ~ {right}", DATA).names) == f"Intercept {names}"


@pytest.mark.parametrize(
    "name", ["Solar.R", "性别", "उम्र", "pi", "T", "`body (kg)`", "`2`", r"`a\`b`"]
)
def test_awkward_names_survive_a_record(name):
    column = name.removeprefix("`").removesuffix("`").replace("\\", "")
    data = {"y": 0, column: [1.0, 2]}
    encoder = loaded(saved(learn(f"y ~ {name} + log({name})", data)))
    assert encoder.names[1] == column
    assert_array_equal(dense(encoder, data)[:, 2], np.log([1, 2]))


def test_what_an_encoder_says_about_itself():
    encoder = learn("y ~ 0 + log(age) * race + C(k) + offset(age / 10)", DATA)
    assert [tuple(term) for term in encoder.terms] == [
        ("log(age)", range(1), ("age",), ("log(age)",)),
        ("race", range(1, 4), ("race",), ("race",)),
        ("k", range(4, 6), ("k",), ("k",)),
        ("log(age):race", range(6, 8), ("age", "race"), ("log(age)", "race")),
    ]
    assert encoder.constant == range(1, 4)
    assert encoder.base == {"race": "black", "k": 5}
    assert encoder.variables == {"age": "number", "race": "factor", "k": "factor"}
    kinds = [type(piece) for piece in encoder.encode(FRAME).pieces]
    assert kinds == [DenseColumns, Indicators, Indicators, Indicators]
    assert_array_equal(dense(pickle.loads(pickle.dumps(encoder)), DATA), dense(encoder, DATA))


def test_arithmetic_is_in_float64():
    data = {"y": 0, "a": np.array([100, 120], np.int8), "b": np.array([3, 200], np.uint8)}
    assert matrix("y ~ 0 + I(a^2) + I(b - a) + a:b", data).tolist() == [
        [10000, -97, 300],
        [14400, 80, 24000],
    ]


def test_summaries_are_remembered():
    encoder = learn("y ~ 0 + I((age - mean(age)) / sd(age)) + I(age > median(age))", DATA)
    assert_allclose(dense(encoder, {"age": 50}), [[5 / DATA.age.std(), 0, 1]])


def test_dot_leaves_out_the_response_and_reserved_columns():
    (part,) = parse("cbind(y, k - y) ~ .", FRAME, reserved=["age"]).parts
    assert part.labels == ("race", "smoke")


def test_two_parts():
    count, zero = parse("y ~ age + offset(k)", FRAME, parts=2).parts
    assert count.labels == zero.labels == ("age",)
    assert (len(count.offsets), len(zero.offsets)) == (1, 1)
    count, zero = parse("y ~ I(smoke | k > 5) | race * k - 1", FRAME, parts=2).parts
    assert zero.select(["k"]).with_intercept().learn(FRAME).names == ["Intercept", "k"]


def test_responses():
    successes, failures = parse("cbind(y, k - y) ~ 1", FRAME).response(FRAME)
    assert_array_equal(successes + failures, DATA.k)
    assert not np.shares_memory(successes, FRAME.column("y"))
    assert parse("y > 2 ~ 1", FRAME).response(FRAME)[0].levels == (False, True)
    (race,) = parse("relevel(race, 'white') ~ 1", FRAME).response(FRAME)
    assert [race.levels[code] for code in race.codes] == DATA.race.tolist()
    assert race.levels[0] == "white"
    with pytest.raises(DataError, match=r"'log\(y\)' is infinite in row 1"):
        parse("log(y) ~ age", FRAME).response(FRAME)
    gappy = FRAME.assign({"age": [1, None, 3, 4, 5, 6]})
    assert np.isnan(parse("log(y) ~ age", gappy).response(gappy)[0][1])


def test_a_formula_record_resolves_the_dot_and_keeps_the_scale_of_the_response():
    record = json.loads(json.dumps(to_json(write_formula(parse("scale(y) ~ . - k", FRAME)))))
    formula = read_formula(from_json(record, FormulaRecord), None)
    assert formula.parts[0].labels == ("age", "race", "smoke")
    assert_allclose(formula.response(FRAME.take([0]))[0], (1 - DATA.y.mean()) / DATA.y.std())


def test_unseen_levels():
    encoder = learn("y ~ race", DATA)
    new = Frame.of({"race": ["white", "whyte", None]})
    with pytest.raises(DataError, match=r"'race' has level 'whyte' in row 1.*mean 'white'"):
        encoder.encode(new)
    assert encoder.encode(new, unseen="nan").missing.tolist() == [False, True, True]
    assert encoder.encode(new, used=np.array([True, False, True])).missing[1]
    assert encoder.encode(new, unseen="base").unseen["race"].tolist() == [False, True, False]
    assert dense(encoder, new, unseen="base")[1].tolist() == [1, 0, 0]
    kept = learn("y ~ race", DATA, keep_levels=["race"])
    assert dense(kept, new)[:2].tolist() == [[1, 0, 0, 1], [1, 0, 0, 0]]


def test_a_level_matches_across_types_unless_that_is_ambiguous():
    by_number = learn("y ~ C(k)", DATA)
    by_text = learn("y ~ k", DATA.assign(k=pd.Categorical(DATA.k.astype(str))))
    for encoder in (by_number, by_text):
        for value in (6, 6.0, "6"):
            assert dense(encoder, {"k": value}).tolist() == [[1, 1, 0]]
    with pytest.raises(DataError, match="level '5'"):
        dense(learn("y ~ C(k)", {"y": 0, "k": ["5", "05"]}), {"k": 5})


def test_new_data_of_the_wrong_kind_or_lacking_a_column():
    encoder = learn("y ~ age", DATA)
    with pytest.raises(DataError, match="'age' must hold numbers"):
        dense(encoder, {"age": ["old"]})
    with pytest.raises(DataError, match="'age' must hold numbers"):
        dense(learn("y ~ I(age == 20)", DATA), {"age": ["old"]})
    with pytest.raises(DataError, match=r"no column 'age'\. Did you mean 'Age'"):
        dense(encoder, {"Age": [3]})


@pytest.mark.parametrize(
    "term",
    ["log(y - 1)", "I(log(y - 0.5) > 1)", "ns(1 / y, 2)", "cut(y, [0, 2, 9])", "offset(log(y))"],
)
def test_an_undefined_value_is_refused_only_on_a_used_row(term):
    with pytest.raises(DataError, match=r"(infinite|undefined \(NaN\)) in row"):
        matrix(f"age ~ {term}", DATA)
    used = DATA.y.to_numpy() > 1
    encoder = learn(f"age ~ {term}", DATA, used=used)
    assert encoder.encode(FRAME, used=used).missing[1]


def test_own_functions():
    functions = {"wave": lambda x, period: np.c_[np.sin(x / period), np.cos(x / period)]}
    encoder = learn("y ~ wave(age, period=7) - 1", DATA, functions=functions)
    assert_array_equal(
        dense(loaded(saved(encoder), functions), DATA), functions["wave"](DATA.age, 7)
    )
    with pytest.raises(FormulaError, match="calls 'wave'"):
        loaded(saved(encoder))
    with pytest.raises(DataError, match="per row"):
        learn("y ~ f(age)", DATA, functions={"f": np.diff})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ agee", "Did you mean 'age'"),
        ("y ~ . - rase", "Did you mean 'race'"),
        ("y ~ lgo(age)", "Did you mean 'log'"),
        ("y ~ __import__('os')", "not a function"),
        ("y ~ age.__class__", "no column"),
        ("y + age", "one '~'"),
        ("~ age", "one '~'"),
        ("y ~ age +", "found the end"),
        ("y ~ age k", "backquotes"),
        ("y ~ `age", "closing `"),
        ("y ~ age^2", r"write I\(age\^2\)"),
        ("y ~ 2 * age", "not a term"),
        ("y ~ 1 / age", r"write I\(1 / age\)"),
        ("y ~ y + age", "both sides"),
        ("y ~ offset(k):age", "interaction"),
        ("y ~ I(1 < age < 3)", "between two comparisons"),
        ("y ~ poly(age, degre=2)", "degre"),
        ("y ~ poly(age, k)", "must be a constant"),
        ("y ~ C(race, ref=white)", "in quotes"),
        ("y ~ C(race, contr.summ)", "Did you mean 'contr.sum'"),
        ("y ~ bs(age, knots=99)", "between the boundary"),
        ("y ~ poly(age, 1e9)", "limit of 30"),
        ("y ~ ns(age, df=1e9)", "limit of 1,000"),
        pytest.param("y ~ " + "(" * 5000 + "age" + ")" * 5000, "nested", id="deep"),
        pytest.param("y ~ " + "age + " * 400_000, "characters", id="long"),
        pytest.param(
            f"y ~ ({'+'.join(f'x{j}' for j in range(40))})^20", "too many terms", id="big"
        ),
    ],
)
def test_bad_formulas(text, message):
    with pytest.raises(FormulaError, match=message):
        learn(text, DATA)


def test_crossed_identifiers_are_refused():
    with pytest.raises(DataError, match="'a:b' expands to 1,000,000 columns"):
        learn("y ~ C(a):C(b)", {"y": 0, "a": np.arange(1000), "b": np.arange(1000)})


def test_very_wide_formulas():
    names = [f"x{j}" for j in range(100_000)]
    frame = Frame.of(pd.DataFrame(np.ones((2, len(names) + 1)), columns=["y", *names]))
    for right, width in ((".", 100_000), (" + ".join(names[:20_000]), 20_000)):
        _, panel = learn(f"y ~ {right}", frame).encode(frame).pieces
        assert panel.width == width
