"""Giving up a step that kills its workers. Only the next workers can do without it, so the count is kept outside."""

from collections import Counter


class StepDeaths:
    """A checkpoint clears no count, since a step may well die just after each."""

    def __init__(self) -> None:
        self.given_up: dict[str, str] = {}  # Each step's name, and how it failed.
        self.nodes: set[str] = set()  # Of the workers that run the suspect.
        self._suspect: str | None = None
        self._trained = False
        self._deaths = Counter[str]()

    def trying(self, step: str, node: str) -> None:
        if self._trained:  # These are new workers, after a resize.
            self.nodes = set()
        self._suspect, self._trained = step, False
        self.nodes.add(node)

    def trained(self) -> None:
        self._trained = True

    def clear_suspect(self) -> None:
        """The workers are ending for a reason that is not their step: a lost machine, or too little memory."""
        self._suspect = None
        self.nodes = set()

    def died(self, cause: str) -> bool:
        """Whether that gives up a step. One that has trained is forgiven once, unless another was given up before."""
        step = self._suspect
        self.clear_suspect()
        if step is None:
            return False
        self._deaths[step] += 1
        if self._trained and self._deaths[step] == 1 and not self.given_up:
            return False
        self.given_up[step] = f"and took a worker with it ({cause})"
        return True
