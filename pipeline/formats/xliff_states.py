"""Whether an XLIFF target is a finished translation, by the standard's states and by those of CAT tools."""

from collections.abc import Mapping

MACHINE_SUBSTATE = "raymt:machine-translated"  # What `raymt translate` writes into XLIFF 2.
# Such a target is a copy of the source, the translation of an older source, or a suggestion that nobody confirmed.
_UNFINISHED = {"new", "needs-translation", "needs-adaptation", "needs-l10n", "initial"}
_FINISHED = {"translated", "reviewed", "signed-off", "final"}
_SUGGESTIONS = ("fuzzy-match", "mt-suggestion", "tm-suggestion", "rejected-")
_TRADOS_CONFIRMED = {"Translated", "ApprovedTranslation", "ApprovedSignOff"}
_MEMOQ_UNCONFIRMED = {
    "NotStarted",
    "PreTranslated",
    "PartiallyEdited",
    "AssembledFromFragments",
    "MachineTranslated",
    "Rejected",
}


def unfinished_state(attributes: Mapping[str, str]) -> str | None:
    """The state that rules a target out. `attributes` are the target's, over those of its ancestors."""
    state, qualifier = attributes.get("state"), attributes.get("state-qualifier", "")
    if state in _UNFINISHED:
        return state
    if state not in _FINISHED and qualifier.startswith(_SUGGESTIONS):
        return qualifier
    if state == "translated" and attributes.get("substate") == MACHINE_SUBSTATE:
        return "machine-translated"
    if attributes.get("status") in _MEMOQ_UNCONFIRMED:
        return attributes["status"]
    return "unconfirmed" if attributes.get("confirmed") == "0" else None  # As Phrase writes it.


def unfinished_trados_state(definition: Mapping[str, str]) -> str | None:
    """`definition` holds the attributes of an <sdl:seg>."""
    level = definition.get("conf", "Unspecified")
    return None if level in _TRADOS_CONFIRMED else level
