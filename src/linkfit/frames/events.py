"""The fitters and the scores must agree on which label of a binary outcome is the event."""

from collections.abc import Sequence
from typing import Any

from linkfit.frames.columns import plain

_PAIRS = (("no", "yes"), ("n", "y"), ("false", "true"), ("0", "1"))


def event_indicators(labels: Sequence[Any], declared: bool) -> list[int] | None:
    """Return 1 for each label that means the event and 0 for each other, or None if it is unclear.

    Of two labels in a `declared` order the second is the event, but 1 and True always are. The
    alphabet never decides.
    """
    by_order = [0, 1] if declared and len(labels) == 2 else None
    if by_order and any(isinstance(label, str) for label in labels):
        return by_order
    words = [str(plain(label)).strip().casefold() for label in labels]
    for pair in _PAIRS:
        if set(words) <= set(pair):
            return [pair.index(word) for word in words]
    return by_order
