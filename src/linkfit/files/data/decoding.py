"""A text file's bytes as UTF-8."""

import re
from typing import TYPE_CHECKING

from linkfit.errors import DataError, warn

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_LEGACY = ["cp1252", "cp932", "gb18030"]
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", *_LEGACY]
_JUDGED = 20_000  # the first bytes: the names and most levels, which scattered samples can miss
_MOST_CHAOS = 0.2  # charset_normalizer's own limit for what is text
_MOST_LEGACY_CHAOS = 1.0  # a French column of 'élevé' scores 0.8; Russian read as cp1252 over 1
_TIED = 0.05
_FOREIGN_WORD = re.compile(r"[A-Za-z]{0,12}[^\0-\x7f][^\0-@]{0,12}")


def as_utf8(raw: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """Without an `encoding` the likeliest is taken, with a warning if another is as likely."""
    if encoding is not None:
        try:
            return raw.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise DataError(f"The file cannot be read with this encoding: {error}.") from None
    from charset_normalizer import from_bytes

    # Bytes are not valid UTF-8 by chance, so that reading is kept however odd its letters look.
    matches = from_bytes(
        raw, steps=1, chunk_size=_JUDGED, threshold=float("inf"), cp_isolation=_ENCODINGS
    )
    if any(match.encoding == "utf_8" for match in matches):
        return raw
    best = matches.best()
    limit = _MOST_LEGACY_CHAOS if best and best.encoding in _LEGACY else _MOST_CHAOS
    if best is None or (best.chaos > limit and not best.bom):
        likeliest = f", such as {_choice(best)}" if best and best.encoding in _LEGACY else ""
        raise DataError(
            "The file does not look like text in UTF-8, UTF-16, cp1252, Shift-JIS or GB18030, nor "
            f"like another known format. If it is text, set encoding to its encoding{likeliest}."
        )
    notes.append(f"encoding {best.encoding}")
    rivals = [
        _choice(match)
        for match in matches
        if match is not best and match.encoding in _LEGACY and match.chaos < best.chaos + _TIED
    ]
    if (rivals or best.chaos > _MOST_CHAOS) and not best.bom:
        warn(
            f"The file's encoding is in doubt, and it was read as {best.encoding}. Set encoding "
            f"to {', or to '.join([_choice(best), *rivals])}."
        )
    return str(best).encode()


def _choice(match: "CharsetMatch") -> str:
    """An encoding, with a word by which the user can tell whether it is right."""
    word = _FOREIGN_WORD.search(str(match))
    return f'"{match.encoding}"' + (f" if the file says {word[0]!r}" if word else "")
