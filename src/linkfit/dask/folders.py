"""A folder of files is read shard by shard on Dask, locally or on a cluster."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from linkfit.errors import DataError, LinkfitError
from linkfit.extras import require
from linkfit.io.data.file import DataFile
from linkfit.io.data.folder import Folder, Shard
from linkfit.io.data.options import ReadOptions
from linkfit.progress import progress
from linkfit.threads import thread_count

_TIMEOUT = 10  # We wait this many seconds for a scheduler, and again for its first worker.


@contextmanager
def open_folder(
    path: Path, options: ReadOptions, address: str | None, threads: int | None
) -> Iterator[Folder]:
    """Open the files on the scheduler at `address`, or locally if that is None."""
    require("dask.dataframe", "dask")
    with ExitStack() as stack:
        slots = thread_count(threads) if address is None else _connect(address, stack)
        folder = Folder(path, options, partial(_mapped, slots))
        try:
            yield folder
        except LinkfitError as error:
            raise DataError(_with_paths(str(error), folder)) from None


def dask_frame(folder: Folder, columns: list[str]) -> Any:
    """Make a Dask frame that has all the folder's names, of which only `columns` may be read."""
    import dask.dataframe as dd

    read = partial(_read, folder.reader(columns))
    meta = pd.DataFrame(columns=folder.names, dtype=float)
    return dd.from_map(read, folder.shards, meta=meta, enforce_metadata=False)


def _read(reader: Callable[[DataFile], pd.DataFrame], shard: Shard) -> pd.DataFrame:
    return shard.visit(lambda source: reader(source).set_axis(source.rows))[0]


def _mapped(slots: int, task: Callable[[Shard], Any], shards: Sequence[Shard]) -> Iterator[Any]:
    """Run the tasks on Dask a few at a time, so that their results need little memory."""
    import dask

    with progress("Reading the files", len(shards)) as advance:
        for start in range(0, len(shards), 2 * slots):
            batch = shards[start : start + 2 * slots]
            tasks = [dask.delayed(partial(task, shard), pure=False)() for shard in batch]
            yield from dask.compute(*tasks, num_workers=slots)
            advance(len(batch))


def _with_paths(message: str, folder: Folder) -> str:
    """Put files in place of the numbers of partitions in a message of the fit's."""
    partition = re.compile(r"(?<=of )partition (\d+)")
    return partition.sub(lambda found: f"'{folder.shards[int(found[1])].path}'", message)


def _connect(address: str, stack: ExitStack) -> int:
    """Make the scheduler Dask's default until the stack closes, and count its workers' threads."""
    distributed = require("distributed", "dask")
    try:
        client = stack.enter_context(distributed.Client(address, timeout=_TIMEOUT))
        client.wait_for_workers(1, timeout=_TIMEOUT)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(
            f"No Dask scheduler with a worker answers at '{address}' ({error}). Start them with "
            "`dask scheduler` and `dask worker`, or leave --scheduler out."
        ) from None
    return sum(client.nthreads().values())
