"""A folder or pattern of files in place of one file, here or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from linkfit.cli.reading import Reading
from linkfit.errors import DataError, LinkfitError
from linkfit.extras import require
from linkfit.files.data.folder import Folder
from linkfit.files.data.shards import is_many
from linkfit.files.data.table import Table
from linkfit.threads import thread_count

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler, whose workers can read the same paths."),
]
_PATIENCE = 10  # seconds to wait for a scheduler, and then for its first worker


@contextmanager
def opened(
    file: Path, reading: Reading, scheduler: str | None, threads: int | None = None
) -> Iterator[Table | Folder]:
    """One file is read at once. Several, or any on a cluster, are read piece by piece."""
    if scheduler is None and not is_many(file):
        yield reading.open(file)
        return
    folder = Folder(file, reading.keywords, thread_count(threads))
    with ExitStack() as stack:
        if scheduler is not None:
            _connect(scheduler, stack)
        try:
            yield folder
        except LinkfitError as error:
            raise DataError(folder.named(str(error))) from None


def _connect(address: str, stack: ExitStack) -> None:
    distributed = require("distributed", "dask")
    try:
        client = stack.enter_context(distributed.Client(address, timeout=_PATIENCE))
        client.wait_for_workers(1, timeout=_PATIENCE)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(
            f"No Dask scheduler with a worker answers at '{address}' ({error}). Start them with "
            "`dask scheduler` and `dask worker`, or leave --scheduler out."
        ) from None
