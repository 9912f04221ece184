"""The work folder: what the passes hand to each other, and a receipt for each finished task.

A task writes its receipt last, and writes the same bytes whenever it runs. A preparation that was stopped therefore
goes on with the tasks that have no receipt.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
from pydantic import TypeAdapter
from pydantic_core import to_json

from pipeline.storage.checksums import sealed, unsealed
from pipeline.storage.folder import Folder, Outage, StorageError

Receipt = TypeVar("Receipt")

WORK = "work"
FORMAT_VERSION = 3
PURPOSE = "purpose"
READERS = 8


class DamagedWork(StorageError):
    """A file of the work folder is missing, or is not as it was written."""


@dataclass(frozen=True)
class WorkFolder:
    folder: Folder

    def is_for(self, purpose: str) -> bool:
        return self.folder.exists(PURPOSE) and self.folder.read(PURPOSE) == f"{FORMAT_VERSION} {purpose}".encode()

    def begin(self, purpose: str) -> None:
        self.folder.write(PURPOSE, f"{FORMAT_VERSION} {purpose}".encode())

    def read(self, name: str, start: int = 0, size: int | None = None) -> pa.Buffer:
        """What was `sealed`: a whole file, or a stretch of one."""
        try:
            stored = self.folder.read_with(
                name, lambda file: file.read_at(size or file.size(), min(start, file.size()))
            )
        except StorageError as error:
            if isinstance(error, Outage) or self.folder.exists(name):
                raise
            raise DamagedWork(str(error)) from error
        if (content := unsealed(stored)) is None:
            raise DamagedWork(f"{self.folder / name} is damaged. Check the storage, then run again.")
        return content

    def write_receipt(self, step: str, number: int, receipt: object) -> None:
        """Dataclasses, lists and whatever else JSON holds."""
        self.folder.write(f"{step}-done/{number}", sealed(to_json(receipt)))

    def finished(self, step: str) -> list[int]:
        """The tasks that have a receipt."""
        return [int(name) for name in (self.folder / f"{step}-done").names() if name.isdecimal()]

    def receipts(self, step: str, numbers: Iterable[int], kind: type[Receipt]) -> dict[int, Receipt]:
        parse = TypeAdapter(kind).validate_json

        def read(number: int) -> tuple[int, Receipt]:
            return number, parse(self.read(f"{step}-done/{number}").to_pybytes())

        with ThreadPoolExecutor(READERS) as readers:
            return dict(readers.map(read, numbers))
