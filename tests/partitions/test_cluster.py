"""Fits on a real cluster of worker processes."""

import os
import socket
from dataclasses import dataclass

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from partitioned import (
    MIXED,
    assert_same_fit,
    assert_same_mixed_fit,
    assert_same_table,
    frame,
    grouped_frame,
    split,
)

import linkfit as lf
from linkfit.cli import main
from linkfit.dask import folders, partitions


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    client = Client(cluster)
    yield client
    client.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for k in range(4):
        frame().iloc[600 * k : 600 * k + 600].to_parquet(folder / f"{k}.parquet")
    return folder


def kept(client):
    return {key: where for key, where in client.who_has().items() if "linkfit-rows" in str(key)}


def test_tables_are_kept_on_the_workers_and_outlived_by_the_fit(client, folder):
    def fit(data):
        return lf.glm("count ~ ns(z, 3) + x + g + h", data, "negbin", freq="f")

    found, expected = fit(dd.read_parquet(folder)), fit(frame())
    assert_same_fit(found, expected)
    assert len(kept(client)) == 4
    assert_same_fit(found.robust(cluster="firm"), expected.robust(cluster="firm"))
    assert_same_table(found.effects(), expected.effects())
    assert_allclose(found.residuals().compute(), expected.residuals(), atol=1e-8)
    client.close()  # after which the files are read again, here
    assert_allclose(found.robust().se, expected.robust().se, rtol=1e-8)


@pytest.mark.parametrize("name", ["crossed", "logit"])
def test_random_effects(client, name):
    data = dd.from_pandas(grouped_frame(), 2)
    found, expected = MIXED[name](data), MIXED[name](grouped_frame())
    assert_same_mixed_fit(found, expected)
    assert found.check() == expected.check()
    assert_allclose(found.effects(), expected.effects(), rtol=1e-5, atol=1e-9)
    assert_allclose(found.interval().compute(), expected.interval(), rtol=1e-5, atol=1e-7)
    assert_allclose(found.residuals().compute(), expected.residuals(), atol=1e-6)


def test_a_shuffled_frame_and_a_persisted_one(client, folder):
    data, expected = dd.read_parquet(folder), lf.lm("y ~ x + g", frame())
    for rows in (data.shuffle("firm"), data.sort_values("z"), data.persist()):
        found = lf.lm("y ~ x + g", rows)
        assert_same_fit(found.robust(cluster="year"), expected.robust(cluster="year"))
        assert_allclose(found.residuals().compute().sort_index(), expected.residuals(), atol=1e-9)


def test_tables_that_do_not_fit_are_streamed(client, monkeypatch):
    monkeypatch.setattr(partitions, "ROOM", 1e-9)
    found = lf.ordinal("grade ~ x + g", split(frame()).persist())
    assert not kept(client)
    assert_same_fit(found, lf.ordinal("grade ~ x + g", frame()))


def test_the_scheduler_that_was_set_is_used(client):
    data = split(frame())
    with dask.config.set(scheduler="synchronous"):
        local = lf.lm("y ~ x", data)
    assert not kept(client)
    with dask.config.set(scheduler=client):
        remote = lf.lm("y ~ x", data)
    assert_same_fit(remote, local)
    assert kept(client)


def test_separation_and_errors_cross_the_wire(client):
    formula = "beyond ~ x + pmax(z - 5, 0)"
    with pytest.warns(lf.LinkfitWarning, match="Separation"):
        assert_same_fit(*(lf.glm(formula, d, "binomial") for d in (split(frame()), frame())))
    with pytest.raises(lf.DataError, match=r"'log\(y\)' is undefined .* of partition"):
        lf.lm("z ~ log(y)", split(frame()))


def test_a_worker_killed_in_the_middle(client, folder, tmp_path):
    client_process, calls = os.getpid(), tmp_path / "calls"
    calls.touch()

    @dataclass(frozen=True)
    class Fatal(type(lf.glm("count ~ 1", frame(), "poisson").link)):
        """The log link, which kills the worker that reaches it after a few passes."""

        def __setstate__(self, state):
            if os.getpid() != client_process:
                with calls.open("a") as log:
                    log.write(".")
                if calls.stat().st_size > 8 and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    os._exit(1)

        def __getstate__(self):
            return True

    before = set(client.run(os.getpid).values())
    found = lf.glm("count ~ x + g + h", dd.read_parquet(folder), "poisson", Fatal())
    client.wait_for_workers(2)
    assert before - set(client.run(os.getpid).values())
    assert_same_fit(found, lf.glm("count ~ x + g + h", frame(), "poisson"))


def test_the_command_line_takes_a_scheduler(cluster, folder, tmp_path, capsys):
    model, address = tmp_path / "model.json", ["--scheduler", cluster.scheduler_address]
    for arguments in (
        ["fit", folder, "y ~ x + g", "--save", model],
        ["predict", model, folder, "--out", tmp_path / "out.csv"],
    ):
        tasks = cluster.scheduler.n_tasks
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments), *address])
        assert cluster.scheduler.n_tasks > tasks
    expected = lf.lm("y ~ x + g", frame())
    assert_same_fit(lf.load(model), expected)
    assert_allclose(lf.read(tmp_path / "out.csv").prediction, expected.predict(), rtol=1e-9)


def test_a_scheduler_that_does_not_answer_is_refused(folder, monkeypatch, capsys):
    monkeypatch.setattr(folders, "_TIMEOUT", 0.3)
    with socket.socket() as silent, pytest.raises(SystemExit, match="2"):
        silent.bind(("127.0.0.1", 0))
        main(["fit", str(folder), "y ~ x", "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}"])
    assert "No Dask scheduler" in capsys.readouterr().err


def test_one_partition(client):
    assert_same_fit(lf.lm("y ~ x + g", dd.from_pandas(frame(), 1)), lf.lm("y ~ x + g", frame()))
