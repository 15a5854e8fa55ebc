"""Files that are cut short, altered, too new or made to mislead."""

import copy
import json
import os
import random
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from every_fit import MAKERS, fit_of, rows

import linkfit as lf
from linkfit.io.saved.envelope import checksum

KEPT = Path(__file__).parent / "version1"
MODELS = sorted((KEPT / "models").glob("*.json"))
TEXT = (KEPT / "models" / "logistic.json").read_text()
JUNK = [
    *(None, True, False, 0, 1, -1, 2, 7, 2**31, 10**30, 10**400, 0.5, -0.5, 1e308, 1e-320),
    *("", "x", "NaN", "Infinity", "glm", "bayes", "ordinal", "\ud800", [], {}, [[]], [0], [[1.5]]),
    *([None], ["g"], {"expression": "log(x)"}, {"expression": "g"}, {"name": "log"}),
]


def load_text(text, folder):
    (folder / "model.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    return lf.load(folder / "model.json")


def resealed(envelope):
    return json.dumps(envelope | {"sha256": checksum(envelope["model"])})


def test_any_cut_is_refused(tmp_path):
    for end in range(40, len(TEXT) - 1, 37):
        with pytest.raises(lf.DataError, match="cut short"):
            load_text(TEXT[:end], tmp_path)


def test_any_changed_digit_is_refused(tmp_path):
    # Not the 16th or 17th of a number, which may spell the same float.
    places = [i for i in range(TEXT.index('"model"'), len(TEXT)) if TEXT[i - 1] in ".:["]
    for i in [i for i in places if TEXT[i].isdigit()]:
        with pytest.raises(lf.DataError, match="damaged"):
            load_text(TEXT[:i] + str((int(TEXT[i]) + 1) % 10) + TEXT[i + 1 :], tmp_path)


def test_a_newer_version_is_refused(tmp_path):
    with pytest.raises(lf.DataError, match=r"version 3.*Upgrade"):
        load_text(TEXT.replace('"version": 1', '"version": 3'), tmp_path)


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"a": 1}', b"x,y\n1,2\n", b"\x80\x04K\x01.", b"[" * 100_000], ids=len
)
def test_other_files_are_refused(content, tmp_path):
    with pytest.raises(lf.DataError, match="not a saved linkfit model"):
        load_text(content, tmp_path)


@pytest.mark.parametrize("path", ["absent.json", ".", 3, None])
def test_other_paths_are_refused(path):
    with pytest.raises(lf.DataError, match="path"):
        lf.load(path)


def test_layout_does_not_matter(tmp_path):
    text = json.dumps(json.loads(TEXT), indent=3, sort_keys=True, ensure_ascii=False)
    loaded = load_text("\ufeff" + text.replace("\n", "\r\n"), tmp_path)
    assert loaded.coef.equals(load_text(TEXT, tmp_path).coef)


@pytest.mark.parametrize("code", ["open('ran', 'w')", "__import__('os').mkdir('ran')"])
def test_code_in_a_resealed_file_is_not_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    envelope = json.loads(TEXT)
    envelope["model"]["parts"][0]["terms"][0] = [{"expression": code}]
    with pytest.raises(lf.DataError, match="damaged"):
        load_text(resealed(envelope), tmp_path)
    assert not Path("ran").exists()


def test_estimates_that_disagree_with_the_predictors_are_refused(tmp_path):
    envelope = json.loads(TEXT)
    envelope["model"]["coefficients"]["estimates"][1] += 0.001
    with pytest.raises(lf.DataError, match="estimates"):
        load_text(resealed(envelope), tmp_path)


def mutate(node, rng):
    """Replace, remove or repeat one entry, at any depth."""
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
        mutate(node[key], rng)
    elif rng.random() < 0.15:
        del node[key]
    elif isinstance(node, list) and rng.random() < 0.2:
        node.append(node[key])
    else:
        node[key] = copy.deepcopy(rng.choice(JUNK))


def text_of(name, folder):
    fit_of(name).save(folder / "saved.json")
    return (folder / "saved.json").read_text()


def fuzz(texts, part_of, check, rounds, folder):
    """Damage a part of many models. Set LINKFIT_FUZZ to a number of rounds to search for longer."""
    rng, rounds, refused = random.Random(0), int(os.environ.get("LINKFIT_FUZZ", rounds)), 0
    for _ in range(rounds):
        envelope = json.loads(rng.choice(texts))
        mutate(part_of(envelope["model"], rng), rng)
        try:
            fit = load_text(resealed(envelope), folder)
        except lf.LinkfitError:
            refused += 1
            continue
        with warnings.catch_warnings(), suppress(lf.LinkfitError):
            warnings.simplefilter("ignore")
            check(fit)
    assert rounds / 2 < refused < rounds


@pytest.mark.parametrize("version", [1, 2])
def test_fuzzed_models_are_refused_or_work(version, tmp_path):
    texts, new = [path.read_text() for path in MODELS], pd.read_csv(KEPT / "rows.csv")
    if version == 2:
        texts, new = [text_of(name, tmp_path) for name in MAKERS], rows(20)

    def check(fit):
        assert fit._repr_html_() and str(fit) and len(fit.table()) == len(fit.coef)
        assert len(fit.predict(new)) == len(new) and len(fit.interval(new)) == len(new)

    fuzz(texts, lambda model, rng: model, check, 400, tmp_path)


def test_fuzzed_random_effects_are_refused_or_work(tmp_path):
    texts, new = [text_of(name, tmp_path) for name in MAKERS if name.startswith("mixed")], rows(20)

    def part_of(model, rng):
        return model["random" if rng.random() < 0.9 else "diagnostics"]

    def check(fit):
        assert str(fit) and len(fit.components()) and len(fit.table()) == len(fit.coef)
        assert all(own.se.shape == own.modes.shape for own in fit.random.values())
        for choice in ("fitted", "average"):
            assert len(fit.interval(new, random=choice)) == len(new)
        assert len(fit.pseudo_r2()) == 2 and len(fit.icc())

    fuzz(texts, part_of, check, 300, tmp_path)


def test_fuzzed_smooths_are_refused_or_work(tmp_path):
    texts, new = [text_of(name, tmp_path) for name in MAKERS if name.startswith("smooth")], rows(20)

    def part_of(model, rng):
        return rng.choice([model["smooths"], model["parts"][0]["terms"]["states"]])

    def check(fit):
        assert all(len(fit.smooth(label, new)) == len(new) for label in fit.smooths.index)
        assert len(fit.interval(new)) == len(new)

    fuzz(texts, part_of, check, 150, tmp_path)


@pytest.mark.parametrize(("name", "entry"), [("mixed", "random"), ("smooth", "smooths")])
def test_a_model_without_an_entry_that_its_formula_needs_is_refused(name, entry, tmp_path):
    envelope = json.loads(text_of(name, tmp_path))
    del envelope["model"][entry]
    with pytest.raises(lf.DataError, match="damaged"):
        load_text(resealed(envelope), tmp_path)
