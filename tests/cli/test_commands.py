"""The command line gives the library's answers, and behaves in scripts."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from every_fit import fit_of, rows

import linkfit as lf
from linkfit.cli import main

ILL = "--family binomial --event case"
PROGRAM = [sys.executable, "-c", "from linkfit.cli import main; main()"]


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def frame(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), engine="pyarrow")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rows().to_csv("d.csv", index=False)

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return Ran(stop.value.code or 0, *capfd.readouterr())

    return run


def flat(values):
    groups = [v.values() if isinstance(v, dict) else [v] for v in values.values()]
    return [np.nan if value is None else float(value) for group in groups for value in group]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lm", "'amount ~ x + holed + g' --weights years"),
        ("far", "'amount ~ far + x' --family gamma --link log --threads 1"),
        ("aliased", "'count ~ x + twice + g' --family poisson --exposure years"),
        ("logistic", f"'ill ~ x + z + g' {ILL} --freq times"),
        ("separated", "'never_south ~ x + g' --family binomial"),
        ("firth", "'never_south ~ x + g' --family binomial --firth"),
        ("negbin", "'spread ~ x + g' --family negbin"),
        ("negbin_fixed", "'spread ~ x' --family negbin --theta 2"),
        ("multinomial", "'grade ~ x + g' --model multinomial --base mid"),
        ("ordinal", "'grade ~ x + g' --family ordinal --order 'low, mid, high'"),
        (
            "nonparallel",
            "'grade ~ x + g' --model ordinal --link probit --order low,mid,high --nonparallel g",
        ),
        ("zeroinfl", "'zeros ~ x + g | x' --model zeroinfl --family negbin --exposure years"),
        ("hurdle", "'zeros ~ x + g | x' --model hurdle"),
        ("beta", "'I(amount / 80) ~ x + g | z' --model beta --link logit --freq times"),
        ("robust", "'amount ~ x + g' --robust"),
        ("robust", "'amount ~ x + g' --hc 3"),
        ("clustered", f"'ill ~ x + g' {ILL} --cluster site"),
        ("survey", f"'ill ~ x + g' {ILL} --sampling-weights years"),
        ("ridge", f"'ill ~ x + g' {ILL} --ridge 0.05"),
        ("lasso", "'amount ~ x + z + site' --lambda 0.5"),
        ("shrunken_factor", "'count ~ x + g' --family poisson --ridge 0.1 --penalize g"),
        ("lasso_multinomial", "'grade ~ x + g' --model multinomial --l1-ratio 1 --lambda 0.01"),
        ("bayes", f"'ill ~ x + g' {ILL} --bayes --draws 400 --seed 1"),
    ],
)
def test_every_model_is_reached(run, name, arguments):
    found, fit = run(f"fit d.csv {arguments} --json").json, fit_of(name)
    np.testing.assert_allclose(flat(found["coef"]), fit.coef, rtol=1e-7)
    np.testing.assert_allclose(flat(found["se"]), fit.se, rtol=1e-7)
    assert found["nobs"] == fit.nobs


def test_the_summary_goes_to_stdout_and_news_to_stderr(run):
    ran = run("fit d.csv 'count ~ x + twice + g' --family poisson --exposure years")
    assert ran.out == f"{fit_of('aliased')}\n"
    warning, news = ran.err.splitlines()
    assert warning.startswith("warning: Aliased: 'twice'")
    assert news == "Read 300 rows from d.csv. Factors: g (3 levels)."


def test_profile_odds_ratios(run):
    options = "--freq times --odds-ratios --profile --level 0.9 --json"
    found = pd.DataFrame(run(f"fit d.csv 'ill ~ x + z + g' {ILL} {options}").json["table"]).T
    np.testing.assert_allclose(found, fit_of("logistic").table(0.9, True, "profile"), rtol=1e-6)


def test_cross_validation(run):
    path = lf.path("amount ~ x + z + g", rows(), l1_ratio=0.5, cv=rows().k)
    command = "fit d.csv 'amount ~ x + z + g' --l1-ratio 0.5 --json --cv"
    assert run(f"{command} k").json["lambda"] == pytest.approx(path.lambda_min)
    assert run(f"{command} k --one-se").json["lambda"] == pytest.approx(path.lambda_1se)
    assert run(f"{command} 3").out == run(f"{command} 3").out


@pytest.mark.parametrize(
    ("right", "options", "same"),
    [
        (".", "--cluster 'the site'", "x + z"),
        (".^2", "--cluster 'the site'", "x * z"),
        (". + `the site`", "--cluster 'the site'", "x + z + `the site`"),
        (". + I(x > .5)", "--cluster 'the site' --cluster z", "x + I(x > .5)"),
        (". - `the site`", "--cv k", "x + z"),
    ],
)
def test_the_dot_leaves_out_clusters_and_folds(run, right, options, same):
    kept = ["amount", "x", "z", "site", *["k"] * ("--cv" in options)]
    rows()[kept].rename(columns={"site": "the site"}).to_csv("e.csv", index=False)
    found, expected = (
        run(f"fit e.csv 'amount ~ {side}' {options} --json").json for side in (right, same)
    )
    assert found["coef"] == pytest.approx(expected["coef"])


def test_only_the_needed_columns_are_read(run):
    lines = ["y;x;w;note", "1,5;1;1;1", "2,5;2;2;2", "2,0;4;1;oops", "4,5;5;?;4", "7,5;6;1;5"]
    Path("e.csv").write_text("\n".join(lines))
    found = run("fit e.csv 'scale(y) ~ . - note' --weights w --json").json
    assert list(found["coef"]) == ["Intercept", "x"] and (found["nobs"], found["n_missing"]) == (
        4,
        1,
    )
    assert "'oops' in row 4" in run("fit e.csv 'y ~ note'").err
    assert run("fit e.csv 'y ~ note' --missing oops --json").json["nobs"] == 4
    assert run("fit e.csv 'V1 ~ V2' --header 0 --skip 1 --json").json["nobs"] == 5


def test_messages_use_the_file_s_rows_and_the_command_s_options(run):
    Path("e.csv").write_text("Title\n\ny,x\n1,1\n2,2\n\n-3,3\n4,5\n")
    assert "in row 7" in run("fit e.csv 'y ~ x' --family poisson").err
    assert "--event 'case'" in run("fit d.csv 'ill ~ x' --family binomial").err


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit absent.csv 'y ~ x'", "absent.csv"),
        ("fit 'none/*.csv' 'y ~ x'", "matches"),
        ("fit d.csv 'amuont ~ x'", "'amount'"),
        ("fit d.csv 'amount ~'", "amount ~"),
        ("fit d.csv 'amount ~ x' --family gama", "'gamma'"),
        ("fit d.csv 'amount ~ x' --model logit", "--model"),
        ("fit d.csv 'amount ~ x' --weights yaers", "'years'"),
        ("fit d.csv 'amount ~ x' --base low", "--base"),
        ("fit d.csv 'amount ~ x' --model lm --link log", "--link"),
        ("fit d.csv 'amount ~ x' --theta 2", "--family negbin"),
        ("fit d.csv 'amount ~ x' --firth --ridge 1", "--ridge"),
        ("fit d.csv 'amount ~ x' --ridge 0 --cv 5", "--cv"),
        ("fit d.csv 'amount ~ x' --ridge 1 --robust", "penalised"),
        ("fit d.csv 'amount ~ x' --draws 9", "--bayes"),
        ("fit d.csv 'amount ~ x' --exp", "--exp"),
        ("fit d.csv 'amount ~ x' --level 95", "--level"),
        ("fit d.csv 'amount ~ x' --threads 0", "threads"),
        ("fit d.csv 'grade ~ x' --model ordinal", "--order"),
        ("fit d.csv 'zeros ~ x' --model hurdle --bayes", "--bayes"),
        ("fit d.csv 'I(x > 0) ~ x' --family binomial", "--firth"),
        ("fit d.csv 'amount ~ x' --save ./d.csv", "overwrite"),
        ("fit d.csv 'amount ~ x' --save m --report m", "overwrite"),
        ("fit d.csv 'amount ~ x' --save nowhere/m.json", "nowhere"),
        ("fit d.csv 'amount ~ x' --json --save -", "--save"),
        ("predict d.csv d.csv", "not a saved"),
    ],
)
def test_bad_input_exits_2_with_one_line(run, command, words):
    before, ran = Path("d.csv").read_bytes(), run(command)
    assert (ran.status, ran.out) == (2, "")
    assert ran.err.splitlines()[-1].startswith("error: ") and words in ran.err.splitlines()[-1]
    assert len(ran.err) < 600 and Path("d.csv").read_bytes() == before


def test_a_misspelt_option_exits_2(run):
    ran = run("fit d.csv 'amount ~ x' --famly poisson")
    assert ran.status == 2 and "--family" in ran.err


def test_predict_keeps_cells_as_text(run):
    run("fit d.csv 'count ~ holed + g' --family poisson --exposure years --save m.json")
    cells = [
        ["id", "g", "holed", "years", "note"],
        ["00123", "south", "1.50", "1", "=1+1"],
        ["00124", "東京", "NA", "2e0", 'a, "b"'],
        ["00125", "north", "-2", "0.5", ""],
    ]
    with Path("new.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(cells)
    assert "No prediction for 1 row," in run("predict m.json new.csv --out p.csv").err
    written = list(csv.reader(Path("p.csv").read_text(encoding="utf-8").splitlines()))
    cells[1][-1] = "'=1+1"
    assert [row[:-1] for row in written] == cells and written[0][-1] == "prediction"
    expected = lf.load("m.json").predict(pd.read_csv("new.csv"))
    np.testing.assert_array_equal([float(row[-1] or "nan") for row in written[1:]], expected)


def test_predict_classes(run):
    fit = fit_of("ordinal")
    fit.save("m.json")
    found = run("predict m.json d.csv").frame
    np.testing.assert_array_equal(found[["p_low", "p_mid", "p_high"]], fit.predict(rows()))
    assert list(found.prediction) == [fit.classes[k] for k in fit.predict(rows()).argmax(axis=1)]


def test_predict_intervals_and_scales(run):
    fit = fit_of("hurdle")
    fit.save("m.json")
    found, expected = run("predict m.json d.csv --interval confidence").frame, fit.interval(rows())
    np.testing.assert_allclose(found[["lower", "upper"]], expected[["lower", "upper"]])
    found = run("predict m.json d.csv --scale link").frame
    np.testing.assert_array_equal(found[["link_count", "link_zero"]], fit.predict(rows(), "link"))


@pytest.mark.parametrize("keyword", ["weights", "trials"])
def test_prediction_intervals_take_weights_and_trials(run, keyword):
    data = pd.DataFrame({"x": [1, 2, 3, 5, 8], "n": [10, 40, 20, 50, 30]})
    data["y"] = np.array([1, 9, 8, 31, 26]) / data.n
    fit = lf.glm("y ~ x", data, "binomial" if keyword == "trials" else "gaussian", weights="n")
    fit.save("m.json")
    data.to_csv("same.csv", index=False)
    data.rename(columns={"n": "size"}).to_csv("other.csv", index=False)
    command = "predict m.json --interval prediction"
    for options, given in [
        ("same.csv", "n"),
        (f"other.csv --{keyword} size", "n"),
        (f"same.csv --{keyword} 25", 25),
    ]:
        expected = fit.interval(data, "prediction", **{keyword: given})[["lower", "upper"]]
        np.testing.assert_allclose(run(f"{command} {options}").frame[["lower", "upper"]], expected)
    assert f"Pass --{keyword} with a column's name or a number." in run(f"{command} other.csv").err
    assert "no column 'sizes'" in run(f"{command} other.csv --{keyword} sizes").err
    assert "with --interval prediction" in run(f"predict m.json same.csv --{keyword} 25").err


def test_predict_unseen_and_numeral_levels(run):
    lf.lm("y ~ C(code)", {"y": [1, 3, 5, 7], "code": ["07", "07", "7", "7"]}).save("m.json")
    Path("new.csv").write_text("code\n7\n07\n8\n")
    ran = run("predict m.json new.csv")
    assert ran.status == 2 and "'8' in row 4" in ran.err and "--unseen 'base'" in ran.err
    np.testing.assert_allclose(
        run("predict m.json new.csv --unseen base").frame.prediction, [6, 2, 2]
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_predict_dates_and_booleans_as_levels(run, suffix):
    days = np.resize(pd.date_range("2024-01-01", periods=4), 300)
    data = rows()[["amount"]].assign(day=days, high=rows().x > 0)
    fit = lf.lm("amount ~ C(day) + high", data)
    fit.save("m.json")
    getattr(data, "to_" + suffix.replace("xlsx", "excel"))(f"new.{suffix}", index=False)
    np.testing.assert_array_equal(
        run(f"predict m.json new.{suffix}").frame.prediction, fit.predict()
    )


def test_predict_without_predictors(run):
    run("fit d.csv 'amount ~ 1' --save m.json")
    found = run("predict m.json d.csv").frame.prediction
    np.testing.assert_allclose(found, np.full(300, rows().amount.mean()))


def test_predict_does_not_overwrite_its_inputs(run):
    fit_of("lm").save("m.json")
    Path("link.csv").symlink_to("d.csv")
    for out in ("d.csv", "link.csv", "m.json"):
        ran = run(f"predict m.json d.csv --out {out}")
        assert ran.status == 2 and "overwrite" in ran.err


@pytest.mark.parametrize("out", ["p.parquet", "p.XLSX", "p.csv.gz", "p.dta"])
def test_predict_writes_no_csv_under_another_formats_name(run, out):
    fit_of("lm").save("m.json")
    ran = run(f"predict m.json d.csv --out {out}")
    assert ran.status == 2 and "plain CSV" in ran.err and not Path(out).exists()


@pytest.mark.parametrize("option", ["--save d2.csv", "--save m.PKL", "--report r.pdf"])
def test_another_formats_suffix_is_refused_before_the_file_is_read(run, option):
    ran = run(f"fit absent.csv 'y ~ x' {option}")
    assert ran.status == 2 and "End the name in" in ran.err


def test_predictions_can_be_predicted_again(run):
    data = rows()[["amount"]].assign(test=np.resize(["+", "-"], 300))
    data.to_csv("e.csv", index=False)
    run("fit e.csv 'amount ~ test' --save m.json")
    run("predict m.json e.csv --out p.csv")
    again = run("predict m.json p.csv").frame
    assert set(again.test) == {"'+", "'-"} and again["prediction.1"].equals(again.prediction)
    assert lf.read("p.csv").test.tolist() == data.test.tolist()


def test_predict_matches_times_and_dates_however_they_are_written(run):
    lines = ["y,at,day", *(f"{k % 7},0{8 + k % 2}:30,{29 + k % 3}/01/24" for k in range(30))]
    Path("e.csv").write_text("\n".join(lines))
    run("fit e.csv 'y ~ C(at) + C(day)' --century 2000 --save m.json")
    expected = lf.lm("y ~ C(at) + C(day)", lf.read("e.csv", century=2000)).predict()
    np.testing.assert_allclose(
        run("predict m.json e.csv --century 2000").frame.prediction, expected
    )


def test_typer_is_told_to_leave_patterns_alone_on_windows(monkeypatch):
    told = {}
    monkeypatch.setattr("typer.core.TyperGroup.main", lambda *_, **given: told.update(given))
    main(["fit", "*.csv", "y ~ a*b"])
    assert told["windows_expand_args"] is False


def test_help_and_version(run):
    assert "Examples:" in run("fit --help").out and "Examples:" in run("predict -h").out
    assert run("--version").out.startswith("linkfit 0.")


def test_demo_ends_with_a_report(run):
    ran = run("demo")
    assert (ran.status, ran.err) == (0, "") and "simulated" in ran.out and "rate ratio" in ran.out
    assert "claims" in Path("linkfit-demo.html").read_text(encoding="utf-8")


def test_demo_in_a_read_only_folder(run, tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: path != ".")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(lf.Fit, "report", lambda _, path: path.touch())
    ran = run("demo")
    (report,) = tmp_path.rglob("linkfit-demo.html")
    assert report.parent != tmp_path and str(report.resolve()) in ran.out


def test_ctrl_c_exits_quietly(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("linkfit.cli.reading.open_file", interrupt)
    ran = run("fit d.csv 'amount ~ x'")
    assert (ran.status, ran.out, ran.err.strip()) == (130, "", "")


def test_an_ascii_terminal_and_a_light_start(run):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "fit", "d.csv", "amount ~ g"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, env=ascii_only, capture_output=True, text=True, check=True)
    assert r"g[T.\u6771\u4eac]" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numba", "matplotlib", "scipy.stats", "rich"}


def test_a_closed_pipe_is_quiet_and_loses_no_file(run):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PROGRAM, "fit", "d.csv", "amount ~ x", "--save", "m.json"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.stderr.splitlines()[-1] == "Saved the model to m.json." and done.returncode == 1


def test_df_sets_the_degrees_of_freedom_of_robust_tests(run):
    found = run("fit d.csv 'amount ~ x + g' --robust --df 3 --json").json
    want = fit_of("robust").robust(df=3).table().p
    assert found["table"]["x"]["p"] == pytest.approx(want["x"])


def test_without_a_formula_the_columns_are_listed(run):
    Path("odd.csv").write_text(
        "n,when,word,none\n1,01/02/2024,b,\n,03/04/2024,a,\n3,05/06/2024,b,\n"
    )
    ran = run("fit odd.csv")
    assert ran.status == 0 and "read two ways" in ran.err
    assert [line.split(maxsplit=3) for line in ran.out.splitlines()[1:]] == [
        ["n", "number", "1", "1, 3"],
        ["when", "unclear", "see", "the warning"],
        ["word", "factor", "0", "b, a"],
        ["none", "empty", "3"],
    ]
    assert "need a FORMULA" in run("fit odd.csv --family poisson").err


def test_the_table_is_the_librarys_and_its_text_stays_text(run):
    data = rows().assign(g=rows().g.replace({"north": "=1+1", "south": "a,b"}))
    data.to_csv("g.csv", index=False)
    options = "--family poisson --exposure years --exp --table t.csv"
    assert run(f"fit g.csv 'count ~ x + g' {options}").status == 0
    want = lf.glm("count ~ x + g", data, "poisson", exposure="years").table(
        exp=True, reference=True
    )
    found = pd.read_csv("t.csv", index_col="coefficient")
    assert list(found.level.dropna()) == ["'=1+1", "a,b", "東京"]
    assert list(found.columns) == list(want.columns)
    np.testing.assert_allclose(found.iloc[:, 2:], want.iloc[:, 2:].astype(float))
    run("fit d.csv 'grade ~ g' --model multinomial --table t.csv")
    assert list(pd.read_csv("t.csv")["class"].unique()) == ["low", "mid"]
    assert "would overwrite" in run("fit d.csv 'x ~ z' --table d.csv").err


def test_contrasts_are_the_librarys(run):
    fit, command = lf.lm("amount ~ g * x", rows()), "fit d.csv 'amount ~ g * x' --contrasts"
    found = run(f"{command} g --by k --adjust holm --json").json["contrasts"]["g"]
    want = fit.contrasts("g", by="k", adjust="holm")
    assert [(int(row["group"]["k"]), row["contrast"]) for row in found] == list(want.index)
    np.testing.assert_allclose([row["p"] for row in found], want.p)
    found = run(f"{command} x --versus 0 --json").json["contrasts"]["x"]
    np.testing.assert_allclose([row["se"] for row in found], fit.contrasts("x", versus=0).se)
    printed = run(f"{command} g").out
    assert "south vs north" in printed and "Tukey" in printed
    assert "--versus" in run(f"{command} x").err
    assert "goes with --contrasts" in run("fit d.csv 'x ~ g' --by k").err


@pytest.mark.parametrize("weights", ["years", 1])
def test_a_surveys_strata_and_domain(run, weights):
    data = rows()[["amount", "x", "k", "site"]].assign(inside=rows().z > 2)
    data = data.assign(years=rows().years) if weights == "years" else data
    data.to_csv("s.csv", index=False)
    design = f"--sampling-weights {weights} --cluster site --strata k --subset inside"
    fit = lf.lm("amount ~ x", data, sampling_weights=weights, subset="inside")
    found = run(f"fit s.csv 'amount ~ .' {design} --json").json
    np.testing.assert_allclose(flat(found["se"]), fit.robust(cluster="site", strata="k").se)


def test_a_saved_model_is_shown_as_it_was_fitted(run):
    command = "fit d.csv 'count ~ x + g' --family poisson --exposure years --save m.json"
    assert run(command).out == run("show m.json").out
    assert run(f"{command} --json --exp").json == run("show m.json --json --exp").json
    assert run("show m.json --report r.html --title Claims --label x=dose").status == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<h1>Claims</h1>" in page and "rise of 1 in dose" in page
    assert run("show d.csv").status == 2


def test_an_exposure_of_one_gives_rates(run):
    run("fit d.csv 'count ~ x' --family poisson --exposure years --save m.json")
    rows()[["x"]].to_csv("new.csv", index=False)
    rates = lf.load("m.json").predict(rows()) / rows().years
    np.testing.assert_allclose(run("predict m.json new.csv --exposure 1").frame.prediction, rates)


def test_a_mixed_model_is_fitted_saved_and_shown(run):
    fit = lf.lm("pain ~ x + (x | ward)", rows(), reml=False)
    ran = run("fit d.csv 'pain ~ x + (x | ward)' --no-reml --save m.json --report r.html")
    assert ran.out.strip() == str(fit) == run("show m.json").out.strip()
    assert "ward (20 levels)" in ran.err
    found = run("show m.json --json").json
    assert found["random"]["ward"]["sd"] == pytest.approx(fit.random["ward"].sd.to_dict())
    assert found["table"]["x"]["df"] == pytest.approx(fit.table().df["x"])
    assert (found["reml"], "r2" in found) == (False, False)
    assert found["conditional_r2"] == pytest.approx(fit.pseudo_r2().conditional)


def test_a_mixed_model_predicts_known_new_and_typical_groups(run):
    formula = "visits ~ x + (0 + z | ward) + (1 | rater)"
    fit = lf.glm(formula, rows(), "poisson")
    assert run(f"fit d.csv '{formula}' --family poisson --save m.json").status == 0
    new = rows().assign(ward=lambda d: d.ward.replace("w03", "w99"))
    new.to_csv("new.csv", index=False)
    new.drop(columns=["ward", "rater"]).to_csv("bare.csv", index=False)
    for arguments, options in {
        "new.csv --unseen average": {"unseen": "average"},
        "bare.csv --random zero": {"random": "zero"},
        "bare.csv --random average --interval confidence": {"random": "average"},
    }.items():
        found = run(f"predict m.json {arguments}").frame
        np.testing.assert_allclose(found.prediction, fit.predict(new, **options), rtol=1e-6)
    assert "--unseen 'average'" in run("predict m.json new.csv").err
    assert "--random 'average'" in run("predict m.json bare.csv").err


@pytest.mark.parametrize(
    "spelling", ["90071992547409920{:02}", "123456789012345678901{:02}", "{:04}"]
)
def test_numbers_that_name_groups_stay_exact(run, spelling):
    data = rows().assign(ward=lambda d: d.ward.str[1:].astype(int).map(spelling.format))
    data.loc[0, "ward"] = None
    data.to_csv("d.csv", index=False)
    data.tail(3).to_csv("some.csv", index=False)
    found = run("fit d.csv 'pain ~ x + (1 | ward)' --json --save m.json").json
    assert found["random"]["ward"]["levels"] == 20
    expected = lf.lm("pain ~ x + (1 | ward)", data).predict()[-3:]
    np.testing.assert_allclose(run("predict m.json some.csv").frame.prediction, expected, rtol=1e-6)


def test_options_for_random_effects_are_used_or_refused(run):
    binary = "fit d.csv 'cured ~ x + (1 | ward)' --family binomial"
    assert run(f"{binary} --quadrature 7 --json").json["quadrature"] == 7
    assert run("fit d.csv 'pain ~ x' --save m.json").status == 0
    for command, words in {
        f"{binary} --no-reml": "--no-reml is for linear models",
        f"{binary} --quadrature 0": "--quadrature 0 is not a number of points",
        f"{binary} --quadrature 3 --bayes": "andom",
        "fit d.csv 'pain ~ x + (1 | ward)' --quadrature 3": "not linear",
        "fit d.csv 'pain ~ x' --reml": "needs a random term",
        "predict m.json d.csv --random zero": "is for a model with random effects",
    }.items():
        ran = run(command)
        assert ran.status == 2 and words in ran.err


def test_the_modes_are_no_exposure_in_a_rating_table(run):
    assert run("fit d.csv 'visits ~ g + (1 | ward)' --family poisson --table t.csv").status == 0
    table = pd.read_csv("t.csv").dropna(subset="rows")
    assert table.exposure.tolist() == table.rows.tolist()


def test_a_model_with_smooths_is_fitted_saved_shown_and_applied(run):
    formula = "count ~ g + s(x) + s(z, k=5)"
    fit = lf.glm(formula, rows(), "poisson")
    found = run(f"fit d.csv '{formula}' --family poisson --json --save m.json --table t.csv").json
    assert list(found["coef"]) == list(found["table"]) == list(fit.coef.index)
    np.testing.assert_allclose(pd.DataFrame(found["smooths"]).T, fit.smooths, rtol=1e-4)
    assert found["edf"] == pytest.approx(fit.edf)
    assert set(pd.read_csv("t.csv")["term"]) == {"Intercept", "g"}
    assert run("show m.json --json").json["smooths"] == found["smooths"]
    assert "Smooths" in run("show m.json").out
    np.testing.assert_allclose(run("predict m.json d.csv").frame.iloc[:, -1], fit.predict())


def test_absorbed_factors_are_fitted_saved_shown_and_predicted(run):
    formula = "pain ~ g + i(k, x, ref=1) | ward + rater:shift"
    fit = lf.lm(formula, rows()).robust(cluster="ward")
    ran = run(f"fit d.csv '{formula}' --cluster ward --contrasts g --json --save m.json")
    assert "ward (20 levels), rater:shift (21 levels)" in ran.err
    np.testing.assert_allclose(flat(ran.json["se"]), fit.se, 1e-9)
    estimates = [row["estimate"] for row in ran.json["contrasts"]["g"]]
    np.testing.assert_allclose(estimates, fit.contrasts("g")["estimate"], 1e-9)
    for shown in (ran.json, run("show m.json --json --table t.csv").json):
        assert shown["within_r2"] == pytest.approx(fit.within_r2)
        counts = {"levels": 20, "redundant": 1, "singletons": 0, "separated": 0}
        assert shown["absorbed"]["ward"] == counts and shown["redundant_is_exact"]
    np.testing.assert_allclose(run("predict m.json d.csv").frame["prediction"], fit.predict(), 1e-9)
    rows().assign(ward="new").to_csv("new.csv", index=False)
    assert "--unseen 'nan'" in run("predict m.json new.csv").err
    assert run("predict m.json new.csv --unseen nan").frame["prediction"].isna().all()
    assert run("fit d.csv 'pain ~ 1 | ward' --json --table t.csv").json["coef"] == {}


def test_clusters_beside_a_random_term_are_refused_in_flags(run):
    status, _, err = run("fit d.csv 'pain ~ x + (1 | ward)' --cluster ward")
    assert status == 2 and "--cluster is not for" in err and "robust(" not in err
