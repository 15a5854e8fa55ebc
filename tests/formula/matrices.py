"""Shortcuts from a formula and data to a dense model matrix."""

import json

import numpy as np

from linkfit.design.pieces import DenseColumns, Indicators, Intercept
from linkfit.formula import parse_for
from linkfit.frames import Frame
from linkfit.io.saved.formulas import read_encoder, write_encoder
from linkfit.io.saved.schema import EncoderRecord
from linkfit.io.saved.values import from_json, to_json


def parse(text, frame, **options):
    formula = parse_for(text, frame.positions, **options)
    missing = formula.missing(frame) if formula.learns else None
    return formula.learn(frame, None if missing is None else ~missing)


def learn(text, data, *, used=None, freq=None, keep_levels=(), **options):
    frame = Frame.of(data)
    return parse(text, frame, **options).parts[0].learn(frame, used, freq, keep_levels=keep_levels)


def saved(encoder):
    return json.dumps(to_json(write_encoder(encoder)), allow_nan=False)


def loaded(text, functions=None):
    return read_encoder(from_json(json.loads(text), EncoderRecord), functions)


def expand(piece, n):
    if isinstance(piece, Intercept):
        return np.ones((n, 1))
    if isinstance(piece, DenseColumns):
        return piece.values.T.astype(float)
    if isinstance(piece, Indicators):
        hits = piece.column_of[piece.codes][:, None] == np.arange(piece.width)
        return hits * (1.0 if piece.values is None else piece.values[:, None])
    assert piece.matrix.has_canonical_format
    return piece.matrix.toarray()


def dense(encoder, data, **options):
    """The model matrix, with NaN on the rows that are missing."""
    frame = Frame.of(data)
    encoded = encoder.encode(frame, **options)
    matrix = np.hstack([np.empty((frame.n, 0)), *(expand(p, frame.n) for p in encoded.pieces)])
    assert matrix.shape[1] == len(encoder.names)
    if encoded.missing is not None:
        matrix[encoded.missing] = np.nan
    return matrix


def matrix(text, data, **options):
    frame = Frame.of(data)
    return dense(learn(text, frame, **options), frame)
