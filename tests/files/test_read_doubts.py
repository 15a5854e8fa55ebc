"""What could be misread without a word: quantities as text, and totals."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from linkfit import DataError, LinkfitWarning, read


@pytest.fixture
def lines(tmp_path):
    def read_lines(rows, **options):
        (path := tmp_path / "data.csv").write_text("\n".join(rows) + "\n", "utf-8")
        return read(path, **options)

    return read_lines


@pytest.mark.parametrize("form", ["{} kg", "{}g", "{}°C", "{} mg/dL", "{}歳"])
def test_numbers_with_a_unit_are_refused_until_settled(lines, form):
    rows = ["k,x", *(f"{k},{form.format(k + 0.5)}" for k in range(20))]
    with pytest.raises(DataError, match=r"'x' holds numbers with units.*row 2.*numeric.*text"):
        lines(rows)
    assert lines(rows, numeric="x").x.tolist() == [k + 0.5 for k in range(20)]
    assert lines(rows, text="x").x[0] == form.format(0.5)
    with pytest.raises(DataError, match=r"mixes units.*3 lb"):
        lines([*rows, "1,3 lb"], numeric="x")


def test_bounds_are_never_taken_as_numbers(lines):
    rows = ["k,x", *(f"{k},{'<>'[k % 2]}{k}" for k in range(20))]
    for options in ({}, {"numeric": "x"}):
        with pytest.raises(DataError, match="'<0' in row 2"):
            lines(rows, **options)


@pytest.mark.parametrize("form", ["{}:30", "Jan-{}", "20{}-01", "{}-Mar"])
def test_times_that_are_not_written_in_full_are_refused_until_settled(lines, form):
    rows = ["k,x", *(f"{k},{form.format(k)}" for k in range(10, 30))]
    with pytest.raises(DataError, match=r"'x' holds times.*text"):
        lines(rows)
    assert lines(rows, text="x").x[0] == form.format(10)


@pytest.mark.parametrize(
    "cells",
    [
        ["10 mg", "20 mg", "40 mg"],
        ["<5", *(f"{k}-{k + 4}" for k in range(5, 85, 5)), "85+"],
        [f"{k}{seat}" for k in range(1, 9) for seat in "AB"],
        [f"{k}th" for k in range(4, 20)],
    ],
)
def test_doses_bands_and_codes_are_categories(lines, cells):
    assert lines(["k,x", *(f"1,{cell}" for cell in cells)]).x.tolist() == cells


@pytest.mark.parametrize("label", ["Subtotal", "{} Total", "Yhteensä {}", ""])
@pytest.mark.parametrize("totals_first", [False, True])
def test_subtotals_are_refused_even_if_their_labels_are_not_asked_for(lines, label, totals_first):
    rows, skip = ["g,x,y"], [2, 6, 10] if totals_first else [5, 9, 13]
    for k, group in enumerate(["north", "south", "east"]):
        block = [f"{group},{x},{x + k}.5" for x in (1, 2, 4)]
        block.insert(0 if totals_first else 3, f"{label.format(group)},,{8.5 + 3 * k}")
        rows += block
    with pytest.raises(DataError, match=re.escape(f"skip to all such rows: {skip}")):
        lines(rows, columns="y")
    assert len(lines(rows, skip=skip)) == 9
    assert len(lines(rows, footer=0)) == 12


def test_total_and_subtotal_can_be_levels(lines):
    kinds = ["partial", "partial", "total", "subtotal", "total", "subtotal", "partial"] * 5
    for chosen in (kinds, [kind for kind in kinds if kind != "total"]):
        rows = ["resection,y", *(f"{kind},{k % 3 + 1}" for k, kind in enumerate(chosen))]
        assert lines(rows).resection.tolist() == chosen


def sales(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.integers(1, 40, n), rng.uniform(5, 900, n).round(2)])


def as_rows(values, label="shop {}"):
    return [f"{label.format(k)},{n:.10g},{x:.2f}" for k, (n, x) in enumerate(values)]


@pytest.mark.parametrize("label", ["Total", "All", "Yhteensä", ""])
@pytest.mark.parametrize("place", [0, 30])
def test_a_certain_total_at_either_end_is_left_out(lines, label, place):
    rows = as_rows(values := sales(30))
    rows[place:place] = as_rows([values.sum(axis=0)], label)
    with pytest.warns(LinkfitWarning, match=f"Row {place + 2}, a total"):
        assert lines(["g,n,x", *rows], columns="x").x.tolist() == values[:, 1].tolist()
    assert len(lines(["g,n,x", *rows], footer=0)) == 31


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("g,y Total,60 n,10 s,25 e,7 w,18", 2),
        ("g,y n,10 s,20 e,30 All,60", 5),
        ("g,y Texas,310 Total,1227 Utah,402 Vermont,515", 3),
        ("g,y a,10.1 b,25.4 c,7.2 d,18.3 Sum,61.1", 6),
        ("x,y 11,2.5 23,1.5 47,3.25 81,7.25", 5),
        ("g,x,y a,1.31,20.5 b,2.77,31.5 c,4.12,18.1 d,9.4,26.7 Mean,4.4,24.2 SD,3.5,6.1", 6),
        ("county,deaths A, B,11 C,12 D,40 E,120 Total,186", 7),
        ("g,n,a,b N,12,41.2,25.1 S,8,44.0,26.2 E,13,39.5,24.9 W,7,52.1,27.7 Total,40,43.1,25.8", 6),
        ("g,rate N,2.5 S,3.1 E,4.0 W,1.2 Total,2.8", 6),
        ("arm,events,n,py low,14,100,412 high,17,100,398 placebo,31,200,810", 4),
    ],
    ids=[
        "on top",
        "round numbers",
        "sorted in",
        "rounded",
        "no label",
        "means",
        "suppressed",
        "one sum",
        "a rate",
        "placebo",
    ],
)
def test_a_likely_summary_is_refused_until_settled(lines, text, row):
    with pytest.raises(DataError, match=rf"Row {row} seems to hold .*skip.*footer"):
        lines(rows := text.split())
    assert len(lines(rows, skip=row)) == len(rows) - 2


@pytest.mark.parametrize("totals_first", [False, True])
def test_subtotals_of_uneven_groups_under_a_grand_total(lines, totals_first):
    values, rows, skip = sales(14), ["g,n,x"], []
    for group in np.split(values, [1, 5, 6, 9]):
        block = as_rows(group)
        skip.append(len(rows) + 1 + (0 if totals_first else len(block)))
        block.insert(0 if totals_first else len(block), *as_rows([group.sum(axis=0)], "part"))
        rows += block
    rows += as_rows([values.sum(axis=0)], "all")
    with pytest.raises(DataError, match=re.escape(str(skip)[:-1])):
        lines(rows)
    with pytest.warns(LinkfitWarning, match="a total"):
        assert lines(rows, skip=skip).x.tolist() == values[:, 1].tolist()


def test_subtotals_of_subtotals(lines):
    rows = ["g,n"]
    for region in sales(24)[:, 0].reshape(3, 2, 4):
        for city in region:
            rows += [*(f"shop,{n:g}" for n in city), f"Total,{city.sum():g}"]
        rows.append(f"Total,{region.sum():g}")
    with pytest.raises(DataError, match=r"\[6, 11, 12, 17, 22, 23, 28, 33"):
        lines(rows)


def test_a_lone_subtotal_among_the_rows(lines):
    rows = as_rows(values := sales(40))
    rows[20:20] = as_rows([values[:20].sum(axis=0)], "so far")
    with pytest.raises(DataError, match="Row 22 seems to hold"):
        lines(["g,n,x", *rows])


@pytest.mark.parametrize(
    "values",
    [[1, 2, 3] * 40, [7, 14, 21] * 9, [2**k for k in range(12)], [1, 1, 2, 3, 5, 8, 13, 21]],
    ids=["visits", "days", "doubling doses", "Fibonacci"],
)
def test_designs_that_add_up_are_data(lines, values):
    assert len(lines(["g,x", *(f"r{k},{x}" for k, x in enumerate(values))])) == len(values)


def test_random_tables_raise_no_false_alarm(lines):
    rng = np.random.default_rng(0)
    for n in [20, 60, 400] * 30:
        counts, signed = rng.poisson(2, n), rng.normal(0, 10, n).round(1)
        skewed = rng.lognormal(0, 2, n).round(1)
        rows = [f"r{k},{a},{b},{c}" for k, (a, b, c) in enumerate(np.c_[counts, signed, skewed])]
        assert len(lines(["g,a,b,c", *rows])) == n


def listed_rows(lines, rows):
    with pytest.raises(DataError, match="skip to all such rows") as refusal:
        lines(rows)
    return json.loads(re.search(r"\[.*\]", str(refusal.value))[0])


def deaths(**factors):
    """Simulated counts for each combination of some levels."""
    rows = pd.MultiIndex.from_product(factors.values(), names=list(factors)).to_frame(index=False)
    rng = np.random.default_rng(0)
    return rows.assign(n=rng.poisson(300, len(rows)), py=rng.poisson(30_000, len(rows)))


def with_margin(rows, over, label):
    others = [key for key in rows if key not in (over, "n", "py")]
    margin = rows.groupby(others, as_index=False)[["n", "py"]].sum()
    margin[over] = label
    return pd.concat([rows, margin], ignore_index=True)


@pytest.mark.parametrize("label", ["Total", "Yhteensä", ""])
@pytest.mark.parametrize("order", ["blocks", "sorted", "shuffled"])
@pytest.mark.parametrize("margins", ["sex", "sex age", "sex age site"])
def test_every_row_of_a_table_s_margins_is_listed(lines, label, order, margins):
    rows = data = deaths(
        sex=["m", "f"], age=["young", "old"], site=[*"abc"], year=range(2000, 2004)
    )
    for over in margins.split():
        rows = with_margin(rows, over, label)
    if order != "blocks":
        rows = (
            rows.sort_values(["year", "site", "age"])
            if order == "sorted"
            else rows.sample(frac=1, random_state=0)
        )
    text = rows.to_csv(index=False).splitlines()
    assert listed_rows(lines, text) == (np.flatnonzero(rows.index >= len(data)) + 2).tolist()
    assert sorted(lines(text, skip=listed_rows(lines, text)).py) == sorted(data.py)


def test_a_named_block_of_totals_beside_suppressed_cells(lines):
    rows = with_margin(deaths(sex=["m", "f"], year=range(2000, 2020)), "sex", "Both sexes")
    text = rows.drop(index=3, columns="py").to_csv(index=False).splitlines()
    assert listed_rows(lines, text) == list(range(41, 61))


def test_many_subtotals_with_labels_of_their_own_are_all_listed(lines):
    rows = ["g,n,x"]
    for k, group in enumerate(np.split(sales(300), 100)):
        rows += as_rows(group, f"shop {k}-{{}}") + as_rows([group.sum(axis=0)], f"town {k}")
    assert listed_rows(lines, rows) == list(range(5, 402, 4))


def test_replicated_doses_that_add_up_are_data(lines):
    noise = np.random.default_rng(0).normal(50, 9, 600).round(1)
    rows = [f"{'abc'[k % 3]},{10 * (k % 3 + 1)},{y}" for k, y in enumerate(noise)]
    assert len(lines(["arm,dose,y", *rows])) == 600


def test_small_numbers_that_nearly_add_up_are_data(lines):
    assert len(lines(["g,a,b,c", "N,12,15,19", "S,10,11,8", "E,4,5,6"])) == 3
    refused = 0
    for table in np.random.default_rng(0).integers(1, 20, (200, 3, 3)):
        try:
            lines(["g,a,b,c", *(f"r{k},{a},{b},{c}" for k, (a, b, c) in enumerate(table))])
        except DataError:
            refused += 1
    assert refused <= 2
