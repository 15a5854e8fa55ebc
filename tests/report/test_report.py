"""The report of every kind of fit: what it says, what it holds, and how a browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from functools import cache
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from every_fit import fit_of, rows

import linkfit as lf

MARKUP = '</text></svg><script>alert("$x$")</script>&amp;'
PYTHON = re.compile(r"\w\(|\w=|linkfit|Ask whoever")
PLOTS = {
    "bases": {"residuals", "qq", "calibration", "influence"},
    "separated_base": {"calibration", "roc", "residuals", "influence"},
    "firth": {"calibration", "roc", "residuals", "influence"},
    "negbin": {"rootogram", "lift", "residuals", "influence"},
    "tweedie": {"lift", "residuals", "qq", "influence"},
    "multinomial": {"calibration", "roc", "residuals", "influence"},
    "nonparallel": {"calibration", "roc", "residuals", "influence"},
    "hurdle": {"rootogram", "lift", "residuals", "influence"},
    "clustered": {"calibration", "roc", "residuals", "influence"},
    "lasso": {"residuals", "qq", "calibration"},
    "bayes": {"calibration", "roc", "residuals"},
    "mixed_crossed": {"random", "residuals", "qq", "calibration"},
    "mixed_negbin": {"random", "rootogram", "lift", "residuals"},
    "mixed_ordinal": {"random", "calibration", "roc", "residuals"},
    "mixed_hurdle": {"random", "rootogram", "lift", "residuals"},
}
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.attributes, self.parts = source, set(), [], []
        self.feed(source)
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.parts.append(data)

    def values(self, *names):
        return [value for name, value in self.attributes if name in names]

    @property
    def plots(self):
        return set(re.findall(r'<figure class="(\w+)', self.source))


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def page_of(fit):
        path = tmp_path_factory.mktemp("report") / "report.html"
        fit.report(path)
        return Page(path.read_text(encoding="utf-8"))

    return page_of


@pytest.fixture(scope="module")
def page(write):
    return cache(lambda name: write(awkward() if name == "awkward" else fit_of(name)))


def awkward():
    levels = {"north": MARKUP, "south": "very_long_" * 12, "東京": "東京都千代田区"}
    data = rows().assign(g=rows().g.map(levels)).set_index(rows().index.map(f"{MARKUP}{{}}".format))
    data = data.rename(columns={"x": "<img src=x>", "count": "<i>件数</i>"})
    return lf.glm("`<i>件数</i>` ~ `<img src=x>` + g", data, "poisson")


@pytest.mark.parametrize("name", PLOTS)
def test_each_kind_of_fit_gets_its_findings_effects_and_plots(page, name):
    found = page(name)
    assert found.plots == {"forest", "effect", *PLOTS[name]}
    assert "left out." not in found.text
    assert "Average effects" in found.text
    assert "li" in found.tags
    findings = fit_of(name).check()
    assert found.values("data-code") == findings.codes
    assert all(f.message in found.text for f in findings)
    assert not any(PYTHON.search(text) for text in re.findall('"remedy">(.*)</p>', found.source))
    assert not re.search(r"\bnan\b", found.text)


def test_the_page_needs_nothing_else(page):
    found = page("negbin")
    assert not found.tags & {"script", "link", "img", "image", "iframe", "object"}
    assert "://" not in found.source
    names = found.values("id")
    assert len(names) == len(set(names))
    links = found.values("src", "href", "xlink:href") + re.findall(r"url\((.*?)\)", found.source)
    assert set(links) <= {f"#{name}" for name in names}


def test_names_levels_and_row_labels_stay_text(page):
    found = page("awkward")
    assert not found.tags & {"script", "img", "i"}
    assert f"rather than {MARKUP}" in found.text
    drawn = html.unescape(" ".join(re.findall(r"<text[^>]*>([^<]*)</text>", found.source)))
    assert "<img src=x>" in drawn
    assert "東京都千代田区" in drawn


def test_a_ratio_is_put_in_words(page):
    ratio, lower, upper = fit_of("negbin").table(exp=True).loc["x", ["estimate", "lower", "upper"]]
    assert (
        f"For each rise of 1 in x, the average spread is {ratio - 1:.0%} higher "
        f"(plausibly {lower - 1:.0%} to {upper - 1:.0%})."
    ) in page("negbin").text


def test_a_class_is_set_against_the_base(page):
    ratio = fit_of("multinomial").table(exp=True).loc[("low", "x"), "estimate"]
    said = f"in x, the odds of grade = low against mid are {1 - ratio:.0%} lower"
    assert said in page("multinomial").text


def test_a_diverging_effect_is_given_no_size(page):
    said = "the odds of never_north = 1 are higher (the data set no limit to how much)"
    assert f"Where g is south rather than north, {said}" in page("separated_base").text


def test_an_interaction_is_averaged_in_steps_that_suit_the_data(write):
    data = rows().assign(income=rows().x * 20_000)
    fit = lf.lm("amount ~ income * z", data)
    slope = fit.coef["income"] + fit.coef["income:z"] * data.z.mean()
    said = f"rise of 10,000 in income, over all rows the average amount is {slope * 1e4:.2f} higher"
    assert said in write(fit).text


def test_a_loaded_fit_says_what_it_can(write, tmp_path):
    fit_of("negbin").save(tmp_path / "model.json")
    found = write(lf.load(tmp_path / "model.json"))
    assert found.plots == {"forest"}
    assert "Where g is south rather than north" in found.text
    assert "no_rows" in found.values("data-code")


def test_the_page_does_not_grow_with_the_rows(write):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200_000)
    found = write(lf.lm("y ~ x", {"x": x, "y": x + rng.uniform(size=len(x))}))
    assert len(found.source) < 400_000


def test_the_page_neither_follows_nor_changes_the_users_settings(write, page):
    with matplotlib.rc_context({"text.color": "white", "font.size": 30, "svg.fonttype": "path"}):
        before = dict(dict.items(matplotlib.rcParams))
        assert write(fit_of("lasso")).source == page("lasso").source
        assert dict(dict.items(matplotlib.rcParams)) == before


def test_an_old_page_is_replaced_whole_and_a_bad_path_is_explained(tmp_path):
    fit, path = lf.lm("amount ~ 1", rows()), tmp_path / "report.html"
    path.write_text("old")
    with path.open() as reader:
        fit.report(path)
        assert reader.read() == "old"
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text(encoding="utf-8").endswith("</html>\n")
    with pytest.raises(lf.DataError, match="Cannot write"):
        fit.report(tmp_path / "absent" / "report.html")


def chromium(folder, source, *flags):
    (folder / "page.html").write_text(source, encoding="utf-8")
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    command = [CHROMIUM, "--headless", "--disable-component-update", *flags]
    command += [f"--{flag}" for flag in quiet.split()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # Chromium will not start as root without it
    command += [f"--user-data-dir={folder / 'profile'}", (folder / "page.html").as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


MEASURE = """<meta charset="utf-8"><script>
onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({name, contentWindow: view}) => {
    const page = view.document.documentElement, texts = [...page.querySelectorAll("svg text")];
    const outside = box => box.left < 0 || box.right > page.clientWidth;
    const pixels = text => parseFloat(view.getComputedStyle(text).fontSize)
      * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b);
    return {
      name,
      sideways: page.scrollWidth - page.clientWidth,
      cut: texts.filter(text => outside(text.getBoundingClientRect())).length,
      smallest: Math.min(...texts.map(pixels)),
      fetched: view.performance.getEntriesByType("resource").length,
    };
  }));
</script>"""


@needs_chromium
def test_pages_fit_a_phone_and_a_desktop(page, tmp_path):
    frames = [
        f'<iframe name="{name} {width}" width="{width}" srcdoc="{html.escape(page(name).source)}">'
        "</iframe>"
        for name in (*PLOTS, "awkward")
        for width in (375, 1200)
    ]
    shown = chromium(tmp_path, MEASURE + "".join(frames), "--dump-dom", "--hide-scrollbars")
    layouts = json.loads(re.search(r"<body>(.*)</body>", shown)[1])
    assert len(layouts) == len(frames)
    for centring in layouts:
        assert centring["sideways"] == centring["cut"] == centring["fetched"] == 0, centring
        assert centring["smallest"] >= 8, centring


@needs_chromium
def test_the_page_prints_on_a_few_sheets(page, tmp_path):
    chromium(tmp_path, page("negbin").source, f"--print-to-pdf={tmp_path / 'page.pdf'}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) <= 4


def test_influential_rows_go_by_position_and_not_by_label(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 2)), [f"Patient {k}" for k in range(40)], ["x", "y"])
    data.iloc[7] = 9, 30
    fit = lf.lm("y ~ x", data)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Patient" not in page and "Influential: position 7" in page and ">position 7<" in page
    assert "row Patient 7" in str(fit.check())
