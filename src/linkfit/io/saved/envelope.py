"""The envelope of a saved model is standard JSON with a version and a checksum."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from linkfit.errors import DataError
from linkfit.io.atomic import require_suffix, write_text

FORMAT, VERSION = "linkfit-model", 2
MOST_BYTES = 2**30
_SAMPLED = 100  # So many items of a list are enough to tell the size of its text.


def write_model(path: str | os.PathLike[str], model: dict[str, Any]) -> None:
    _require_path(path)
    require_suffix(path, ".json")
    require_room(model)
    head = {"format": FORMAT, "version": VERSION, "sha256": checksum(model)}
    entries = ",\n".join(f'  "{key}": {_compact(value)}' for key, value in model.items())
    text = f'{json.dumps(head)[:-1]},\n"model": {{\n{entries}\n}}}}\n'
    _require_size(len(text))
    write_text(path, text)


def require_room(value: Any) -> None:
    """Refuse a record or an array that is too large to save, without writing all of it as text."""
    _require_size(_estimated_size(value))


def read_model(path: str | os.PathLike[str]) -> tuple[int, Any]:
    """Return the format's version and the record, if the file is whole and the version known."""
    envelope = _parsed(path)
    if not isinstance(envelope, dict) or envelope.get("format") != FORMAT:
        raise DataError(f"'{path}' is not a saved linkfit model. Give a file that save() wrote.")
    version = envelope.get("version")
    if type(version) is not int or version < 1:
        raise damaged(path, "it has no valid version")
    if version > VERSION:
        raise DataError(
            f"'{path}' is in version {version} of the model format, which is newer than this "
            f"linkfit reads ({VERSION}). Upgrade linkfit."
        )
    try:
        whole = envelope.get("sha256") == checksum(envelope.get("model"))
    except (ValueError, RecursionError):  # It may hold a NaN, which no saved model does.
        whole = False
    if not whole:
        raise damaged(path, "its checksum does not match, so it was changed after it was saved")
    return version, envelope.get("model")


def checksum(model: Any) -> str:
    """Hash the content, whatever its layout, line ends and order of keys."""
    return hashlib.sha256(_compact(model, sort_keys=True).encode()).hexdigest()


def damaged(path: str | os.PathLike[str], how: str) -> DataError:
    return DataError(f"'{path}' is damaged: {how}. Restore it, or save the fit again.")


def _compact(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, sort_keys=sort_keys)


def _estimated_size(value: Any) -> float:
    """Estimate the length of a value's JSON from evenly spaced items of each long list."""
    if isinstance(value, dict):
        return sum(map(_estimated_size, value.values()))
    if isinstance(value, list | np.ndarray) and len(value):
        sample = value[:: len(value) // _SAMPLED + 1]
        return sum(map(_estimated_size, sample)) * len(value) / len(sample)
    return len(str(value)) + 1


def _require_size(size: float) -> None:
    if size > MOST_BYTES:
        raise DataError(
            f"The saved model would take over {MOST_BYTES >> 30} GiB. Use fewer coefficients, "
            "groups or draws, or keep its table() instead."
        )


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Give the path of a model file, not a {type(path).__name__}.")


def _parsed(path: str | os.PathLike[str]) -> Any:
    _require_path(path)
    raw = bytearray()
    try:
        with Path(path).expanduser().open("rb") as stream:
            while len(raw) <= MOST_BYTES and (block := stream.read(2**24)):
                raw += block
    except OSError as error:
        raise DataError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    if len(raw) > MOST_BYTES:
        raise DataError(f"'{path}' is over {MOST_BYTES >> 30} GiB, so it is not a saved model.")
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        if FORMAT.encode() in raw[:200]:
            raise damaged(path, "it is cut short, or is no longer valid JSON") from None
        return None
