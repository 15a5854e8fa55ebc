"""What could be misread without a word: encodings, quantities as text, and subtotals."""

import warnings

import pytest

from linkfit import DataError, LinkfitWarning, read

WORDS = {
    "cp1252": ["Genève", "Besançon", "élevé", "Köln", "Größe", "Müller", "Málaga", "España", "m²"],
    "cp932": ["東京", "女性", "いいえ", "さいたま", "北海道", "年齢", "トヨタ", "有"],
    "gb18030": ["北京", "广州", "男", "否", "年龄", "农村", "对照组"],
}


@pytest.fixture
def lines(tmp_path):
    def read_lines(rows, saved_as="utf-8", **options):
        (path := tmp_path / "data.csv").write_text("\n".join(rows) + "\n", saved_as)
        return read(path, **options)

    return read_lines


@pytest.mark.parametrize(("n", "every"), [(20, 1), (20, 10), (600, 170), (3000, 2999)])
@pytest.mark.parametrize("encoding", WORDS)
def test_a_legacy_encoding_is_right_or_named_in_a_warning(lines, encoding, n, every):
    for word in WORDS[encoding]:
        places = [word if k % every == 0 else "north" for k in range(1, n + 1)]
        rows = ["place,cost", *(f"{place},{k % 9}.5" for k, place in enumerate(places))]
        with warnings.catch_warnings(record=True, action="always") as told:
            found = lines(rows, encoding).place.tolist()
        if found != places:
            assert f'"{encoding}" if the file says {word!r}' in str(told[0].message)
        assert lines(rows, encoding, encoding=encoding).place.tolist() == places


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
def test_times_and_months_stay_text_with_a_warning(lines, form):
    rows = ["k,x", *(f"{k},{form.format(k)}" for k in range(10, 24))]
    with pytest.warns(LinkfitWarning, match="'x' holds times"):
        assert lines(rows).x.equals(lines(rows, text="x").x)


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


@pytest.mark.parametrize("label", ["Subtotal", "{} Total", "Summe {}", "小計"])
@pytest.mark.parametrize("totals_first", [False, True])
def test_subtotals_are_refused_even_if_their_labels_are_not_asked_for(lines, label, totals_first):
    rows, skip = ["g,x,y"], [2, 6, 10] if totals_first else [5, 9, 13]
    for k, group in enumerate(["north", "south", "east"]):
        block = [f"{group},{x},{x + k}.5" for x in (1, 2, 4)]
        block.insert(0 if totals_first else 3, f"{label.format(group)},,{8.5 + 3 * k}")
        rows += block
    with pytest.raises(DataError, match=f"skip to {skip[0]}, {skip[1]}, {skip[2]};"):
        lines(rows, columns="y")
    assert len(lines(rows, skip=skip)) == 9
    assert len(lines(rows, footer=0)) == 12


def test_total_and_subtotal_can_be_levels(lines):
    kinds = ["partial", "partial", "total", "subtotal", "total", "subtotal", "partial"] * 5
    for chosen in (kinds, [kind for kind in kinds if kind != "total"]):
        rows = ["resection,y", *(f"{kind},{k % 3 + 1}" for k, kind in enumerate(chosen))]
        assert lines(rows).resection.tolist() == chosen


def test_text_that_fits_no_known_encoding_is_refused(lines):
    rows = ["answer,y", *["да,1", "нет,2"] * 20]
    with pytest.raises(DataError, match="set encoding"):
        lines(rows, "cp1251")
    assert lines(rows, "cp1251", encoding="cp1251").answer[0] == "да"
