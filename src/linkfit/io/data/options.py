"""These choices settle how a file is read."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

from linkfit.arrays import as_list
from linkfit.errors import DataError, require_choice

Names = str | Iterable[str]
_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " ", r"\s+": " "}


class ReadOptions(NamedTuple):
    """The keywords of `read` are kept with the file's habits. None leaves a choice to the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None  # 0 stands for False: no row holds names.
    footer: int | None = None
    skip: frozenset[int] = frozenset()
    fill: bool = False
    row_names: bool = False
    missing: frozenset[str] = frozenset()
    keep: frozenset[str] = frozenset()
    text: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    dayfirst: bool | None = None
    century: int | None = None
    missing_in: Mapping[str, frozenset[str]] = {}
    usual_decimal: str | None = None  # The file's first rows show this decimal mark and no other.
    doubtful_marks: str = ","  # If no cell shows the decimal mark, these may group thousands.

    def of(self, column: str) -> "ReadOptions":
        """Return the options that hold in one column."""
        return self._replace(missing=self.missing.union(self.missing_in.get(column, ())))


def options_of(**keywords: Any) -> ReadOptions:
    """Check the keywords of `read`, among which None stands for the default."""
    given = {key: value for key, value in keywords.items() if value is not None}
    for key, choices in {"decimal": ".,", "thousands": ",. '"}.items():
        require_choice(key, given.get(key, "."), list(choices))
    thousands = given.pop("thousands", None)
    if thousands and thousands == given.get("decimal"):
        raise DataError(f'decimal and thousands cannot both be "{thousands}".')
    given.setdefault("decimal", {",": ".", ".": ","}.get(thousands or ""))
    if "sep" in given:
        sep = given["sep"] = _SEPARATORS.get(str(given["sep"]), str(given["sep"]))
        if len(sep) != 1 or sep in '"\r\n':
            raise DataError(f'sep must be one character, "tab" or "space", not {sep!r}.')
    for key, least in {"header": 1, "footer": 0, "century": 1000}.items():
        if key in given:
            given[key] = 0 if given[key] is False else _whole(key, given[key], least)
    given["skip"] = frozenset(_whole("skip", n, 1) for n in as_list(given.get("skip", ())))
    if isinstance(given.get("missing"), Mapping):
        given["missing_in"] = {str(name): _cells(c) for name, c in given.pop("missing").items()}
    given |= {key: _cells(given.get(key, ())) for key in ("missing", "keep", "text", "numeric")}
    return ReadOptions(**given)


def _cells(given: Any) -> frozenset[str]:
    if isinstance(given, Mapping):
        raise DataError(f"Only missing takes a dict, of cells by column. Give a list for {given}.")
    return frozenset(str(item).strip() for item in as_list(given))


def _whole(keyword: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        rows = " Rows are numbered from 1, as in a spreadsheet." * (least == 1)
        raise DataError(f"{keyword} must be a whole number, {least} or more, not {value!r}.{rows}")
    return int(value)
