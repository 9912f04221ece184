"""A count of an outside model's unusable answers. When most are, going on would only cost time and money."""

from collections import Counter

from model.errors import UserError


class Tally:
    def __init__(self, model: str, cure: str) -> None:
        self.model, self.cure = model, cure
        self.answers = 0
        self.faults = Counter[str]()

    def add(self, fault: str | None) -> None:
        self.answers += 1
        if fault:
            self.faults[fault] += 1

    def check(self, fewest: int = 1) -> None:
        """Fewer answers than `fewest` are not judged."""
        unusable = self.faults.total()
        if self.answers >= fewest and unusable > self.answers / 2:
            reasons = ", ".join(f"{count:,} {fault}" for fault, count in self.faults.most_common())
            raise UserError(
                f"{unusable:,} of {self.answers:,} answers of {self.model} are no usable translations ({reasons})."
                f" {self.cure}"
            )
