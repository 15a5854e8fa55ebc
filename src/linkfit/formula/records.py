"""Formulas and what they learned as standard JSON. Reading checks everything and runs no code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, TypeVar

from linkfit.errors import DataError, FormulaError, listing
from linkfit.formula.algebra import Product
from linkfit.formula.calls import STRUCTURAL, builtin, check, factor_call, walk
from linkfit.formula.contrasts import Coding
from linkfit.formula.evaluate import Evaluator, Functions, Scope
from linkfit.formula.options import is_number
from linkfit.formula.syntax import Expr, Node, is_call, read
from linkfit.formula.term_columns import MAX_TERM_COLUMNS
from linkfit.formula.terms import Terms
from linkfit.formula.transforms import LEARNED
from linkfit.formula.version1 import Version1

AnyTerms = TypeVar("AnyTerms", bound=Terms)
_EVALUATORS = {kind.version: kind for kind in (Version1, Evaluator)}


class Learned(NamedTuple):
    """All of an encoder's state."""

    terms: Terms
    scope: Scope
    codings: dict[Expr, Coding]  # the variables that are factors
    widths: dict[Expr, int]  # those that are a matrix
    kept: frozenset[Product]  # the terms whose factors keep every level
    categorical: frozenset[str]  # the data columns that were not numeric


class _LacksFunctionError(FormulaError):
    """The record is sound, but needs a function that the caller did not pass."""


@contextmanager
def reading() -> Iterator[None]:
    """Report whatever is absent or of the wrong type in a record as damage."""
    try:
        yield
    except _LacksFunctionError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        what = f"{error} is absent" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"The saved formula is damaged: {what:.300}. Save the fit again.") from None


def ensure(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def listed(value: Any) -> list[Any]:
    ensure(isinstance(value, list), "list")
    return value


def write_expr(expr: Expr) -> Any:
    return expr if isinstance(expr, str) else {"expression": expr.text}


def read_expr(record: Any, own: Functions, outermost: str = "") -> Expr:
    if isinstance(record, str):
        return record
    ensure(isinstance(record["expression"], str), "expression")
    expr = read(record["expression"])
    check(expr, own, outermost)
    return expr


def _own_calls(exprs: Iterable[Expr], functions: Functions) -> list[str]:
    return sorted(
        {n.value for e in exprs for n in walk(e) if isinstance(n, Node) and is_call(n, *functions)}
    )


def read_functions(record: Any, functions: Functions | None) -> Functions:
    """Those of the caller's functions that the record was written with."""
    names, functions = listed(record["functions"]), functions or {}
    ensure(all(isinstance(name, str) and name not in STRUCTURAL for name in names), "functions")
    if lacking := [name for name in names if not callable(functions.get(name))]:
        raise _LacksFunctionError(
            f"The saved formula calls {listing(lacking)}, and a file holds no code. "
            "Pass the same functions={...} as to the fit."
        )
    return {name: functions[name] for name in names}


def _read_evaluator(record: Any) -> type[Evaluator]:
    language = record["language"]
    ensure(type(language) is int and language in _EVALUATORS, "language")
    return _EVALUATORS[language]


def write_scope(scope: Scope, exprs: Iterable[Expr]) -> dict[str, Any]:
    states = {text: asdict(state) for text, state in scope.states.items()}
    functions = _own_calls(exprs, scope.functions)
    return {"functions": functions, "language": scope.evaluator.version, "states": states}


def read_scope(record: Any, own: Functions, exprs: Iterable[Expr]) -> Scope:
    scope = Scope(own, evaluator=_read_evaluator(record))
    for node in scope.learners(exprs):
        kind, _ = LEARNED[builtin(node)]
        scope.states[node.text] = kind(**record["states"][node.text])
    return scope


def write_terms(terms: Terms) -> dict[str, Any]:
    return {
        "terms": [[write_expr(variable) for variable in term] for term in terms.products],
        "intercept": terms.intercept,
        "offsets": [write_expr(offset) for offset in terms.offsets],
        "functions": _own_calls((*terms.calls, *terms.offsets), terms.functions),
        "language": terms.evaluator.version,
    }


def read_terms(kind: type[AnyTerms], record: Any, functions: Functions | None) -> AnyTerms:
    own = read_functions(record, functions)
    products = tuple(tuple(read_expr(v, own) for v in listed(t)) for t in listed(record["terms"]))
    degrees = [len(set(term)) for term in products]
    ensure(degrees == sorted(map(len, products)) and 0 not in degrees, "terms")
    ensure(len(set(map(frozenset, products))) == len(products), "terms")
    offsets = tuple(read_expr(offset, own, "offset") for offset in listed(record["offsets"]))
    ensure(all(is_call(offset, "offset") for offset in offsets), "offsets")
    ensure(isinstance(record["intercept"], bool), "intercept")
    return kind(products, record["intercept"], offsets, own, _read_evaluator(record))


def write_learned(learned: Learned) -> dict[str, Any]:
    terms = learned.terms
    return {
        **write_terms(terms),
        "states": write_scope(learned.scope, ())["states"],
        "factors": [[write_expr(v), list(coding.levels)] for v, coding in learned.codings.items()],
        "base_positions": [coding.base_position for coding in learned.codings.values()],
        "widths": [[write_expr(variable), width] for variable, width in learned.widths.items()],
        "kept": [i for i, term in enumerate(terms.products) if term in learned.kept],
        "categorical": sorted(learned.categorical),
    }


def read_learned(record: Any, functions: Functions | None) -> Learned:
    terms = read_terms(Terms, record, functions)
    own = terms.functions
    scope = read_scope(record, own, (*terms.calls, *terms.offsets))
    levels = {read_expr(v, own): listed(found) for v, found in listed(record["factors"])}
    positions = listed(record.get("base_positions", [0] * len(levels)))
    codings = {v: _read_coding(v, levels[v], at) for v, at in zip(levels, positions, strict=True)}
    widths = {read_expr(variable, own): width for variable, width in listed(record["widths"])}
    ensure(codings.keys() <= set(terms.variables), "factors")
    ensure(widths.keys() <= set(terms.calls) - codings.keys(), "widths")
    ensure(all(type(w) is int and 0 < w <= MAX_TERM_COLUMNS for w in widths.values()), "widths")
    ensure(all(type(i) is int and i >= 0 for i in listed(record["kept"])), "kept terms")
    kept = frozenset(terms.products[i] for i in record["kept"])
    categorical = frozenset(listed(record["categorical"]))
    ensure(categorical <= set(terms.columns), "categorical columns")
    ensure(all((name in codings) == (name in categorical) for name in terms.bare), "factors")
    return Learned(terms, scope, codings, widths, kept, categorical)


def _read_coding(variable: Expr, levels: list[Any], base_position: Any) -> Coding:
    ensure(all(isinstance(level, str | bool) or is_number(level) for level in levels), "levels")
    ensure(0 < len(set(levels)) == len(levels), "levels")
    ensure(type(base_position) is int and 0 <= base_position < len(levels), "base position")
    return Coding(tuple(levels), factor_call(variable).contrast, base_position)
