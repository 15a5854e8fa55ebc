"""Writing a file so that it ends up either complete or untouched."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from linkfit.errors import DataError

# Written through the descriptor: opening these by name would undo a shell's `>> log`.
_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}

# The suffixes that each of linkfit's own formats may have, and those of other formats.
_OWN_FORMATS = {
    ".json": ("A model is saved as JSON", ".json"),
    ".html": ("A report is written as HTML", ".html .htm"),
    ".csv": ("Predictions are written as plain CSV", ".csv .txt .dat"),
}
_KNOWN_SUFFIXES = """
    .csv .tsv .txt .dat .json .jsonl .xml .yaml .yml .toml .parquet .pq .parq .feather .arrow .orc
    .xlsx .xlsm .xlsb .xls .ods .dta .sav .zsav .por .sas7bdat .sas7bcat .xpt .db .sqlite .duckdb
    .pkl .pickle .joblib .npy .npz .h5 .hdf5 .nc .mat .onnx .rds .rda .rdata .gz .bz2 .xz .zip .zst
    .html .htm .pdf .doc .docx .odt .rtf .pptx .md .tex .png .jpg .jpeg .svg .py .r .ipynb
"""


def require_suffix(path: str | os.PathLike[str], own: str) -> None:
    """Refuse a name that promises another format, as it may also be that of the user's data."""
    (what, allowed), suffix = _OWN_FORMATS[own], Path(path).suffix.lower()
    if suffix in _KNOWN_SUFFIXES.split() and suffix not in allowed.split():
        raise DataError(f"{what}, but '{path}' names a {suffix} file. End the name in {own}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A UTF-8 stream whose text takes the place of `path` if the block ends without an error.

    A symlink's target is replaced and keeps its permissions. "-" is standard output; it, pipes
    and devices cannot be replaced, so they are written directly.
    """
    try:
        with _opened(Path(path).expanduser()) as stream:
            yield stream
    except BrokenPipeError:
        raise  # a reader such as `head` has seen enough
    except OSError as error:
        raise DataError(f"Cannot write '{path}': {error.strerror}. Choose another path.") from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` to `path` as UTF-8, all or nothing."""
    with replacing(path) as stream:
        stream.write(text)


def _opened(path: Path) -> AbstractContextManager[TextIO]:
    if str(path) in _STREAMS:
        print(end="", flush=True)  # what was printed comes first
        return open(_STREAMS[str(path)], "w", encoding="utf-8", newline="", closefd=False)
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        # A pipe or device opens; a folder or read-only file gives the system's own refusal.
        return path.open("w", encoding="utf-8", newline="")
    return _drafted(Path(os.path.realpath(path)))


@contextmanager
def _drafted(target: Path) -> Iterator[TextIO]:
    # Not tempfile, whose files are private whatever the umask says.
    draft = target.with_name(f".linkfit-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
