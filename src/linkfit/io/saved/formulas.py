"""Formulas and their encoders become records, and are rebuilt from them without running code.

A record whose entries do not fit together raises a ValueError.
"""

from collections.abc import Iterable
from dataclasses import asdict, astuple
from typing import Any

import numpy as np
from msgspec import structs

from linkfit.errors import FormulaError, listing
from linkfit.formula import Encoder, Formula, Functions, Part
from linkfit.formula.calls import STRUCTURAL, builtin, check, factor_call, smoothed, walk
from linkfit.formula.contrasts import Coding
from linkfit.formula.encoder import Learned
from linkfit.formula.evaluate import Evaluator, Scope
from linkfit.formula.syntax import Expr, Node, is_call, read
from linkfit.formula.terms import Terms
from linkfit.formula.transforms import LEARNED
from linkfit.formula.version1 import Version1
from linkfit.io.saved import schema
from linkfit.io.saved.values import LARGEST, ensure, from_json

_EVALUATORS = {kind.version: kind for kind in (Version1, Evaluator)}


class MissingFunctionError(FormulaError):
    """The record is sound, but it calls a function that the caller did not pass."""


def write_formula(formula: Formula) -> schema.FormulaRecord:
    scope = formula.scope
    functions = _own_calls([formula.left], scope.functions)
    return schema.FormulaRecord(
        text=formula.text,
        response=_write_variable(formula.left),
        scope=schema.ScopeRecord(functions, scope.evaluator.version, _write_states(scope)),
        parts=[_write_terms(part) for part in formula.parts],
    )


def read_formula(record: schema.FormulaRecord, functions: Functions | None) -> Formula:
    own = _read_functions(record.scope.functions, functions)
    left = _read_variable(record.response, own, "cbind")
    parts = tuple(_read_terms(part, functions) for part in record.parts)
    scope = Scope(own, evaluator=_EVALUATORS[record.scope.language])
    _read_states(record.scope.states, scope, [left])
    return Formula(record.text, left, parts, scope)


def write_encoder(encoder: Encoder) -> schema.EncoderRecord:
    terms, scope, codings, widths, kept, categorical = encoder.learned
    return schema.EncoderRecord(
        **structs.asdict(_write_terms(terms)),
        states=_write_states(scope),
        factors=[(_write_variable(v), coding.levels) for v, coding in codings.items()],
        widths=[(_write_variable(v), width) for v, width in widths.items()],
        kept=[i for i, term in enumerate(terms.products) if term in kept],
        categorical=sorted(categorical),
        base_positions=[coding.base_position for coding in codings.values()],
    )


def read_encoder(record: schema.EncoderRecord, functions: Functions | None) -> Encoder:
    terms = _read_terms(record, functions)
    own, scope = terms.functions, terms.new_scope()
    _read_states(record.states, scope, (*terms.calls, *terms.offsets))
    levels = {_read_variable(variable, own): found for variable, found in record.factors}
    ensure(all(len(set(found)) == len(found) for found in levels.values()), "factors")
    placed = zip(levels.items(), record.base_positions, strict=True)
    codings = {v: Coding(found, factor_call(v).contrast, at) for (v, found), at in placed}
    ensure(all(c.base_position < len(c.levels) for c in codings.values()), "base_positions")
    widths = {_read_variable(variable, own): width for variable, width in record.widths}
    categorical = frozenset(record.categorical)
    ensure(codings.keys() <= set(terms.variables), "factors")
    ensure(widths.keys() <= set(terms.calls) - codings.keys(), "widths")
    ensure(max(record.kept, default=-1) < len(terms.products), "kept")
    ensure(categorical <= set(terms.columns), "categorical")
    ensure(all((name in codings) == (name in categorical) for name in terms.bare), "factors")
    for call in terms.smooths:
        ensure(_is_sound(scope.states[call.text], call, widths.get(call)), "states")
    kept = frozenset(terms.products[i] for i in record.kept)
    return Encoder(Learned(terms, scope, codings, widths, kept, categorical))


def _is_sound(basis: Any, call: Node, width: int | None) -> bool:
    """Say whether a smooth's basis suits its call, and holds only finite numbers."""
    parts = basis.margins or [basis.surface]
    arrays = [basis.means, basis.penalties, *(one for own in parts for one in astuple(own))]
    suits = basis.width == width and len(basis.knots) == len(smoothed(call))
    return suits and basis.means.ndim == 1 and all(np.all(abs(one) < LARGEST) for one in arrays)


def _write_terms(terms: Terms) -> schema.TermsRecord:
    return schema.TermsRecord(
        terms=[[_write_variable(variable) for variable in term] for term in terms.products],
        intercept=terms.intercept,
        offsets=[_write_variable(offset) for offset in terms.offsets],
        functions=_own_calls((*terms.calls, *terms.offsets), terms.functions),
        language=terms.evaluator.version,
        beside_levels=terms.beside_levels,
        interacted=tuple(i for i, term in enumerate(terms.products) if term in terms.interacted),
    )


def _read_terms(record: schema.TermsRecord, functions: Functions | None) -> Part:
    own = _read_functions(record.functions, functions)
    products = tuple(tuple(_read_variable(v, own) for v in term) for term in record.terms)
    # Terms come in order of degree, and neither they nor their variables repeat.
    ensure([len(set(term)) for term in products] == sorted(map(len, products)), "terms")
    ensure(len(set(map(frozenset, products))) == len(products), "terms")
    offsets = tuple(_read_variable(offset, own, "offset") for offset in record.offsets)
    ensure(all(is_call(offset, "offset") for offset in offsets), "offsets")
    pairs = {i for i, term in enumerate(products) if len(term) == 2 and is_call(term[0], "C")}
    ensure(pairs.issuperset(record.interacted), "interacted")
    ensure(not (record.beside_levels and record.intercept), "intercept")
    return Part(
        *(products, record.intercept, offsets, own, _EVALUATORS[record.language]),
        beside_levels=record.beside_levels,
        interacted=frozenset(products[i] for i in record.interacted),
    )


def _write_variable(expr: Expr) -> schema.Variable:
    return expr if isinstance(expr, str) else schema.ExpressionRecord(expr.text)


def _read_variable(record: schema.Variable, own: Functions, outermost: str = "") -> Expr:
    if isinstance(record, str):
        return record
    expr = read(record.expression)
    check(expr, own, outermost)
    return expr


def _write_states(scope: Scope) -> dict[str, Any]:
    return {text: asdict(state) for text, state in scope.states.items()}


def _read_states(states: dict[str, Any], scope: Scope, exprs: Iterable[Expr]) -> None:
    """Give the scope the state of each stateful call, whose function says what type that has."""
    for call in scope.stateful_calls(exprs):
        ensure(call.text in states, "states")
        kind, _ = LEARNED[builtin(call)]
        scope.states[call.text] = from_json(states[call.text], kind, strict=True)


def _own_calls(exprs: Iterable[Expr], functions: Functions) -> list[str]:
    """List those of the user's functions that the expressions call."""
    return sorted(
        {n.value for e in exprs for n in walk(e) if isinstance(n, Node) and is_call(n, *functions)}
    )


def _read_functions(names: list[str], functions: Functions | None) -> Functions:
    """Select those of the caller's functions that the record was written with."""
    ensure(STRUCTURAL.isdisjoint(names), "functions")
    functions = functions or {}
    if lacking := [name for name in names if not callable(functions.get(name))]:
        raise MissingFunctionError(
            f"The saved formula calls {listing(lacking)}, and a file holds no code. "
            "Pass the same functions={...} as to the fit."
        )
    return {name: functions[name] for name in names}
