"""Moving @champion: by hand, back to the champion before, or to a new version that has won its contest."""

from collections.abc import Callable
from contextlib import suppress

from mlflow.entities.model_registry import ModelVersion

from model.errors import UserError

from ..ray.job import require_lasting
from ..tracking.store import local_files
from . import history, registry
from .history import Conflict, History
from .version_files import checked_folder


def promote(name: str, version: int) -> int | None:
    """Returns the champion before it. A version whose registration did not finish is also tried in a fresh process."""
    require_lasting(stores=local_files())
    with registry.looking_up(name):
        registry.require_versions(name)
        seen = History.read(name)
        if (chosen := seen.versions.get(version)) is None:
            known = ", ".join(map(str, sorted(seen.versions)[-20:]))
            raise UserError(f"{name} has no version {version}. Choose one of {known}.")
        with checked_folder(chosen) as folder:
            if not registry.is_decided(chosen):
                registry.check_in_fresh_process(chosen, folder)
        if seen.champion != version:
            _make_champion(seen, chosen, history.PROMOTE)
        return seen.champion


def rollback(name: str) -> tuple[int | None, int]:
    """The champion before, and the one now. A second rollback goes further back. Deleted versions are passed over."""
    require_lasting(stores=local_files())
    with registry.looking_up(name):
        registry.require_versions(name)
        seen = History.read(name)
        if (earlier := seen.predecessor) is None:
            state = f"no champion before version {seen.champion}" if seen.champion else "no earlier champion"
            raise UserError(f"{name} has {state}. Choose one with `raymt promote {name} VERSION`.")
        with checked_folder(seen.versions[earlier]):
            _make_champion(seen, seen.versions[earlier], history.ROLLBACK)
        return seen.champion, earlier


def contest(version: ModelVersion, beats: Callable[[ModelVersion | None], bool]) -> None:
    """`beats` is given the champion. If the alias moves meanwhile, it is asked again, about the new one.

    A version that has held the alias is not judged again: it may have been rolled back since.
    """
    own, client = int(version.version), registry.open_client()
    while True:
        seen = History.read(version.name)
        if own in [move.version for move in seen.moves]:
            client.set_model_version_tag(version.name, version.version, registry.JUDGED_TAG, "promoted")
            return
        if beats(seen.rival):
            with suppress(Conflict):
                _make_champion(seen, version, history.CONTEST)
        elif History.read(version.name).champion == seen.champion:
            registry.give_alias(version, "challenger")
            return


def _make_champion(seen: History, version: ModelVersion, how: str) -> None:
    history.move_champion(seen, int(version.version), how)
    if "challenger" in registry.aliases_of(version):
        registry.open_client().delete_registered_model_alias(version.name, "challenger")
