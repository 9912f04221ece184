"""Moving @champion by hand: to any version, or back to the champion before."""

import tempfile
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from model.errors import UserError

from ..runtime.ray_job import require_lasting
from . import history, registry
from .store import local_files


def promote(name: str, version: int) -> int | None:
    """Returns the champion before it. A version whose registration did not finish is checked first."""
    require_lasting(stores=local_files())
    with registry.looking_up(name):
        versions = registry.require_versions(name)
        chosen = next((each for each in versions if int(each.version) == version), None)
        if chosen is None:
            known = ", ".join(str(number) for number in sorted(int(each.version) for each in versions)[-20:])
            raise UserError(f"{name} has no version {version}. Choose one of {known}.")
        if not registry.is_decided(chosen):
            with tempfile.TemporaryDirectory() as scratch:
                registry.check_in_fresh_process(chosen, registry.download(f"models:/{name}/{version}", Path(scratch)))
        before = registry.champion_of(name)
        if before != str(version):
            _set_champion(chosen, before, history.PROMOTE)
        return int(before) if before else None


def rollback(name: str) -> tuple[int | None, int]:
    """The champion before, and the one now. A second rollback goes further back. Deleted versions are passed over."""
    require_lasting(stores=local_files())
    with registry.looking_up(name):
        versions = {str(each.version): each for each in registry.require_versions(name)}
        before = registry.champion_of(name)
        if not (earlier := history.predecessor(name, before)):
            state = f"no champion before version {before}" if before else "never had a champion"
            raise UserError(f"{name} has {state}. Choose one with `raymt promote {name} VERSION`.")
        _set_champion(versions[earlier], before, history.ROLLBACK)
        return int(before) if before else None, int(earlier)


def _set_champion(version: ModelVersion, before: str | None, how: str) -> None:
    name, number, client = version.name, str(version.version), registry.open_client()
    history.record_outside_move(name, before)
    client.set_registered_model_alias(name, "champion", number)
    history.record(name, number, how)
    if "challenger" in registry.aliases_of(version):
        client.delete_registered_model_alias(name, "challenger")
