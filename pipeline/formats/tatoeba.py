"""The Tatoeba Challenge's releases: `deu-eng/train.src`, `train.trg` and `train.id`.

The folder names the languages in alphabetical order, so `.src` is the source of only one of the two directions.
"""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from model.text.language import Language
from pipeline.sources.files import File

from .decoding import preview
from .languages import Orientation, direction_of

log = logging.getLogger("raymt")

_NAME = re.compile(r"(?:^|/|::)([a-z]{3})-([a-z]{3})/[^/]+\.(src|trg|id)$")


class Release(NamedTuple):
    """One split of one pair of languages."""

    tags: tuple[str, str]
    src: File
    trg: File
    labels: File | None  # Each line's own languages, which may be varieties of the folder's.

    @classmethod
    def among(cls, files: Sequence[File]) -> "Release | None":
        """`files` differ only in their suffix."""
        names = [(name, file) for file in files if (name := _NAME.search(file.plain_name))]
        found = {name[3]: file for name, file in names}
        if len(found) < len(names) or "src" not in found or "trg" not in found:
            return None
        first, second, _ = names[0][0].groups()
        if not (Language.of(first).is_recognised or Language.of(second).is_recognised):
            return None
        return cls((first, second), found["src"], found["trg"], found.get("id"))

    def sides(self, languages: tuple[str, str]) -> list[tuple[File, File]]:
        """Our source with our target, or nothing if the folder is for other languages."""
        direction = direction_of(self.tags, languages)
        if direction is Orientation.OTHER_LANGUAGES:
            return []
        self._notice_varieties()
        return [(self.src, self.trg) if direction is Orientation.FORWARD else (self.trg, self.src)]

    def _notice_varieties(self) -> None:
        """Judged by the first lines. The languages are the last two columns."""
        lines = preview(self.labels).split("\n")[:-1] if self.labels else []
        rows = [cells for cells in map(str.split, lines) if len(cells) >= 2]
        for column, file in ((-2, self.src), (-1, self.trg)):
            labels = sorted({cells[column] for cells in rows})
            if not all(Language.of(label).is_alike(Language.of(labels[0])) for label in labels):
                log.warning(f"{file} mixes {' and '.join(labels[:8])}, as {self.labels} shows. All its lines are read.")


def language_of(file: File) -> str:
    """That of a `.src` or `.trg` file of a release; else nothing."""
    name = _NAME.search(file.plain_name)
    return {"src": name[1], "trg": name[2]}.get(name[3], "") if name else ""
