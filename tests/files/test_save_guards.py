"""What `save` and `report` refuse to write."""

import tracemalloc

import numpy as np
import pytest
from every_fit import fit_of

import linkfit as lf
from linkfit.io.saved import envelope
from linkfit.io.saved.values import to_json


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("save", "d.csv"),
        ("save", "d.XLSX"),
        ("save", "m.pkl"),
        ("report", "r.pdf"),
        ("report", "m.json"),
    ],
)
def test_another_formats_suffix_is_refused_and_the_file_kept(tmp_path, method, name):
    (path := tmp_path / name).write_text("data")
    with pytest.raises(lf.DataError, match="End the name in"):
        getattr(fit_of("lm"), method)(path)
    assert path.read_text() == "data"


@pytest.mark.parametrize("name", ["model", "model.v2", "model.JSON"])
def test_a_name_of_no_other_format_will_do(tmp_path, name):
    fit_of("lm").save(tmp_path / name)
    assert lf.load(tmp_path / name).nobs == fit_of("lm").nobs


def test_a_save_past_the_limit_is_refused_before_lists_or_text_are_built(tmp_path, monkeypatch):
    draws = np.random.default_rng(0).normal(size=(2000, 150))
    record = {"posterior": {"draws": draws.tolist()}}
    envelope.write_model(path := tmp_path / "m.json", record)
    monkeypatch.setattr(envelope, "MOST_BYTES", int(0.97 * path.stat().st_size))
    tracemalloc.start()
    for write in (lambda: to_json(draws), lambda: envelope.write_model(path, record)):
        with pytest.raises(lf.DataError, match="would take over"):
            write()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 20
    monkeypatch.setattr(envelope, "MOST_BYTES", int(1.03 * path.stat().st_size))
    envelope.write_model(path, record)
