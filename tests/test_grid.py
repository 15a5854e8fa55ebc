"""Each method with each kind of term, model, weight and source is right, or says why it refuses.

A cell is fitted twice: from its source with a keyword such as `freq`, and from a pandas frame that
says the same another way, as by repeating rows. The two must answer alike. The cells hold every
pair of choices, and the questions are spread over them.
"""

import inspect
import random
import re
from functools import cache, partial
from itertools import combinations, product
from typing import NamedTuple

import grid
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import linkfit as lf

SEED = 0
SHRUNKEN = {"ridge", "lasso", "bayes"}
TWO_PARTS = {"zeroinfl", "hurdle", "beta"}
GLMS = set(grid.MODELS) - {"multinomial", "ordinal", "firth"} - SHRUNKEN - TWO_PARTS
LOG_LINKS = {"poisson", "quasipoisson", "gamma", "negbin", "tweedie", "ridge", "bayes"}
LOG_LINKS |= {"zeroinfl", "hurdle"}


class Cell(NamedTuple):
    term: str
    model: str
    weight: str
    source: str
    errors: str

    def __str__(self):
        return "-".join(self)

    @property
    def is_mixed(self):
        return "| unit)" in grid.TERMS[self.term]

    @property
    def has_smooth(self):
        return "smooth" in self.term

    @property
    def is_sandwich(self):
        return self.errors != "model" or self.weight == "sampling_weights"

    @property
    def has_likelihood(self):
        return self.model != "quasipoisson" and self.weight != "sampling_weights"

    @property
    def has_aic(self):
        return self.has_likelihood and self.model not in SHRUNKEN

    @property
    def refits_slowly(self):
        return self.model != "lm" and (self.is_mixed or self.source == "dask")

    @property
    def refusals(self):
        """Say which of the reasons for refusing a fit hold."""
        is_marginal = self.is_mixed or self.has_smooth
        return (
            is_marginal and self.is_sandwich,
            is_marginal and self.model in {"firth", *SHRUNKEN},
            self.is_mixed and self.model == "multinomial",
            self.is_mixed and self.model == "quasipoisson" and not self.has_smooth,
            self.term == "absorbed" and self.model not in GLMS,
            self.weight == "exposure" and self.model not in LOG_LINKS,
            self.errors != "model" and self.model in SHRUNKEN,
            self.model == "bayes" and self.weight == "sampling_weights",
            self.model == "bayes" and self.source == "dask",
        )

    @property
    def is_left_out(self):
        return any(
            [
                self.term == "absorbed" and self.model in TWO_PARTS,  # The bar starts a part.
                # Here an exposure also weighs the rows, so an offset is another model.
                self.weight == "exposure" and self.model in {"gamma", "tweedie"},
                # On Dask these take Laplace's approximation only if asked, and many passes.
                self.source == "dask" and self.is_mixed and self.model != "lm",
            ]
        )

    def fit(self, fixed="x + g", is_twin=False):
        sample = grid.WEIGHTS[self.weight](grid.rows())[is_twin]
        before, after = grid.SOURCES["pandas" if is_twin else self.source]
        fit = grid.fit(self.model, grid.TERMS[self.term], sample, before, fixed)
        return after(grid.ERRORS[self.errors](fit))


def covering(cells):
    """Choose cells until they hold every pair of choices that any holds, and keep their order."""
    shuffled = random.Random(SEED).sample(cells, len(cells))
    pairs = {cell: set(combinations(enumerate(cell), 2)) for cell in shuffled}
    seen, chosen = set(), set()
    for least in (10, 7, 5, 3, 2, 1):  # Cells that bring most new pairs go first.
        for cell, own in pairs.items():
            if len(own - seen) >= least:
                chosen.add(cell)
                seen |= own
    return [cell for cell in cells if cell in chosen]


# Every cell asks these, and none may refuse them.
ALWAYS = ["fit.coef", "fit.table()", "fit.predict(new)", "str(fit.summary())"]


def with_questions(cells):
    """Ask all questions of the first cell that has each choice, and a few of the other cells."""
    seen, rng = set(), random.Random(SEED)
    for cell in cells:
        share = 0.04 if seen.issuperset(enumerate(cell)) else 1
        asked = [q for q in grid.QUESTIONS if q in ALWAYS or rng.random() < share]
        seen.update(enumerate(cell))
        if cell.refits_slowly:
            asked = [q for q in asked if not re.search("drop1|anova|small", q)]
        yield cell, asked


CHOICES = grid.TERMS, grid.MODELS, grid.WEIGHTS, grid.SOURCES, grid.ERRORS
CELLS = [cell for cell in map(Cell._make, product(*CHOICES)) if not cell.is_left_out]
OFFERED = covering([cell for cell in CELLS if not any(cell.refusals)])
ASKED = dict(with_questions(OFFERED))
# A sandwich, or a source without rows, refuses much. So each model is also asked without either.
ASKED |= {Cell("interaction", m, "subset", "pandas", "model"): grid.QUESTIONS for m in grid.MODELS}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def may_be_nan(cell, question, column):
    """Say whether the manual explains a NaN that comes without a warning."""
    reasons = {
        r"loglik|theta_se": not cell.has_likelihood,
        r"\.[ab]ic": not cell.has_aic,
        r"null_deviance": cell.is_mixed,
        r"(drop1|anova).* deviance": cell.is_sandwich or cell.is_mixed or cell.has_smooth,
        r"pseudo_r2.* (mcfadden|nagelkerke)": cell.model
        in {"lm", "gamma", "tweedie", "beta", "lasso"},
        r"influence.* (standardized|studentized)": cell.model in TWO_PARTS,
        r"\.se |estimate\(| (se|statistic|p|lower|upper)$": cell.model in {"ridge", "lasso"},
        r"estimate\(| (statistic|p)$": cell.model == "bayes",
        r"reference=True": True,  # A base level has no error, and a number has no counts.
        r"kind='link'.* (statistic|p)": cell.model in TWO_PARTS,  # The second part lacks g.
        r"components\(\) (lower|upper)": cell.term == "slopes",  # They may lie on the boundary.
    }
    return any(re.search(key, f"{question} {column}") for key, holds in reasons.items() if holds)


def may_differ(cell, question):
    """Say whether the twins may rightly give other numbers."""
    has_other_draws = cell.weight in {"none", "freq"} or cell.source == "dask"
    reasons = {
        r"iterations|n_missing": True,
        r"seed=1": has_other_draws or cell.weight in {"weights", "subset", "missing"},
        r"^(?!fit.(nobs|df_resid|edf))": cell.model == "bayes" and has_other_draws,
        r"balanced": cell.weight == "exposure",  # It holds the exposure, or its log, at the mean.
        r"reference=True|check": cell.source == "saved",  # Each says that it lacks the rows.
    }
    return any(re.search(key, question) for key, holds in reasons.items() if holds)


# What a source lacks may be refused there alone.
LACKS = {
    "dask": "not offered for a Dask frame",
    "saved": "saved (model|fit)",
    "pickled": "left out when the fit was pickled",
}


def assert_meaningful(cell, question, answer):
    if isinstance(answer.value, str) and not answer.warned:
        assert not re.search(r"(?i)(?<!is )\bnan\b", answer.value)  # A note may say "is NaN".
    found = grid.numbers(answer.value)
    for column, values in found.items():
        assert not np.isinf(values).any() or column == "df"
        assert not np.isnan(values).any() or answer.warned or may_be_nan(cell, question, column)
    for low, high in [(0, "se"), (0, "p"), ("p", 1), ("lower", "estimate"), ("estimate", "upper")]:
        if all(end in found for end in (low, high) if isinstance(end, str)):
            assert not np.any(found.get(low, low) > found.get(high, high))


def assert_alike(cell, question, found, expected):
    if found.refusal or expected.refusal:
        assert question not in ALWAYS and found.refusal
        assert expected.refusal or re.search(LACKS.get(cell.source, "^$"), found.refusal)
        return
    assert_meaningful(cell, question, expected)
    ours, theirs = grid.numbers(found.value), grid.numbers(expected.value)
    assert list(ours) == list(theirs)
    if may_differ(cell, question):
        return
    if question in grid.PER_ROW:
        given, twin = grid.WEIGHTS[cell.weight](grid.rows())
        rows = given.data.index.get_indexer(twin.data.index)
        ours = {column: values[rows] for column, values in ours.items()}
    for column, values in ours.items():
        assert_allclose(values, theirs[column], rtol=1e-4, atol=1e-6, err_msg=column)
    if not ours and isinstance(found.value, list | dict | lf.Family | lf.Link):
        assert str(found.value) == str(expected.value)


def _widest_gap(means):
    by_class = means.unstack("g") if means.index.nlevels > 1 else means
    return np.ptp(by_class.to_numpy(), axis=-1).max()


def assert_consistent(cell, answers, slope):
    """Two methods of one fit must agree where they give the same thing."""
    shared = {
        ("fit.coef", "fit.table()"): lambda a, b: (a, b.estimate),
        ("fit.vcov", "fit.table()"): lambda a, b: (np.diag(a), b.se**2),
        ("fit.estimate(first)", "fit.table()"): lambda a, b: (a.se, b.se[slope]),
        ("fit.test(first)", "fit.table()"): lambda a, b: (a.p, b.p[slope]),
        ("lf.pool([fit, fit]).table()", "fit.table()"): lambda a, b: (a.se, b.se),
        ("fit.interval(new)", "fit.predict(new)"): lambda a, b: (a["estimate"], b),
        ("fit.anova(2)", "fit.drop1()"): lambda a, b: (a.p.iloc[0], b.p.iloc[0]),
        ("lf.compare(small(), fit)", "fit.drop1()"): lambda a, b: (a.p, b.p.iloc[0]),
        ("fit.contrasts('g')", "fit.means('g')"): lambda a, b: (
            a.estimate.abs().max(),
            _widest_gap(b.estimate),
        ),
    }
    if cell.is_mixed and cell.model == "lm":  # Its drop1() is Satterthwaite's test.
        del shared["lf.compare(small(), fit)", "fit.drop1()"]
    if cell.model == "negbin" and not (cell.is_sandwich or cell.is_mixed or cell.has_smooth):
        del shared["fit.anova(2)", "fit.drop1()"]  # Only drop1() estimates theta anew.
    for (one, other), pair in shared.items():
        if one in answers and other in answers:
            assert_allclose(*pair(answers[one], answers[other]), 1e-4, err_msg=f"{one}, {other}")


@pytest.mark.parametrize("cell", ASKED, ids=str)
def test_a_cell_answers_as_its_twin_does(cell):
    fit, twin = (grid.attempt(partial(cell.fit, is_twin=is_twin)) for is_twin in (False, True))
    assert (fit.refusal, twin.refusal) == (None, None)
    assert np.isfinite([fit.value.loglik, fit.value.aic]).tolist() == [
        cell.has_likelihood,
        cell.has_aic,
    ]
    small, small_twin = (cache(partial(cell.fit, "g", is_twin)) for is_twin in (False, True))
    answers = {}
    for question in ASKED[cell]:
        try:
            found = grid.ask(question, fit.value, small)
            expected = grid.ask(question, twin.value, small_twin)
            assert_alike(cell, question, found, expected)
        except Exception as error:
            error.add_note(f"The question was {question}")
            raise
        if not expected.refusal:
            answers[question] = expected.value
    assert_consistent(cell, answers, grid.slope_of(twin.value))


def test_no_question_is_refused_by_every_cell():
    fits = cache(lambda cell, fixed: grid.attempt(partial(cell.fit, fixed)).value)
    for question in grid.QUESTIONS:
        cells = (cell for cell, asked in ASKED.items() if question in asked)
        answers = (grid.ask(question, fits(c, "x + g"), partial(fits, c, "g")) for c in cells)
        assert not all(answer.refusal for answer in answers), question


@pytest.mark.parametrize("question", grid.SLOW)
def test_profiles_plots_and_reports_are_made_or_refused(question):
    quick, made = [cell for cell in OFFERED if not cell.refits_slowly], 0
    for cell in random.Random(f"{SEED}{question}").sample(quick, len(quick)):
        answer = grid.ask(question, grid.attempt(cell.fit).value, None)
        assert_meaningful(cell, question, answer)
        assert answer.refusal or np.size(answer.value) > 1 or answer.value
        plt.close("all")
        if (made := made + (not answer.refusal)) == 2:
            break
    assert made


@pytest.mark.parametrize("reason", range(len(CELLS[0].refusals)))
def test_a_fit_that_is_not_offered_is_refused(reason):
    """No other reason holds in these cells, so none can hide a refusal that is lacking."""
    alone = [cell for cell in CELLS if cell.refusals[reason] and sum(cell.refusals) == 1]
    for cell in random.Random(SEED).sample(alone, 6):
        assert grid.attempt(cell.fit).refusal, cell


def test_every_public_method_is_asked():
    fits = [own for own in map(partial(getattr, lf), lf.__all__) if inspect.isclass(own)]
    public = {n for own in fits if issubclass(own, lf.Fit) for n in dir(own) if n[0] != "_"}
    asked = set(re.findall(r"fit\.(\w+)", " ".join(grid.QUESTIONS + grid.SLOW)))
    assert public - asked == {"save", "report", "to_arviz"}  # Only the last is never called.
