"""Each partition of a Dask frame is read as a frame that knows its own number."""

from collections.abc import Iterator
from typing import Any, NoReturn

import pandas as pd

from linkfit.arrays import Ints
from linkfit.errors import DataError
from linkfit.frames import Frame
from linkfit.frames.frame import Derived, Run


def refuse(what: str) -> NoReturn:
    """Refuse an operation that needs all the rows in memory."""
    raise DataError(
        f"{what} needs all the rows in memory at once, so it is not offered for a Dask frame. Use "
        "data.compute() if they fit, or a sample such as data.sample(frac=0.01).compute()."
    )


class Partition(Derived):
    """This is one partition, which must have rows."""

    def __init__(self, data: pd.DataFrame, number: int) -> None:
        super().__init__(Frame.of(data))
        self.data, self.number = data, number

    def verify(self) -> None:
        """Nothing edits a partition while its task runs."""

    def row_label(self, i: int) -> str:
        return f"{super().row_label(i)} of partition {self.number}"

    def labelled(self, rows: Ints, names: tuple[str, ...]) -> pd.DataFrame:
        """Copy some cells, under labels that say where the rows came from."""
        some = self.data.iloc[rows]
        labels = [f"{label} of partition {self.number}" for label in some.index.tolist()]
        return some.set_axis(labels).set_axis(self.names, axis=1)[list(names)]


class Elsewhere(Frame):
    """This stands for a whole Dask frame, so that no answer is ever read from a part of it."""

    def __init__(self, few: Frame, n: int) -> None:
        super().__init__(few.names, n)
        self._few = few

    @property
    def index(self) -> Any:
        refuse("This")

    def verify(self) -> None:
        """Each partition is checked when it is read."""

    def row_label(self, i: int) -> str:
        return self._few.row_label(i)

    def _read(self, names: tuple[str, ...]) -> Iterator[Run]:
        refuse("This")
