"""Outside models, which raymt can only ask for translations: those of `transformers`, and chat endpoints."""

from model.errors import UserError
from pipeline.storage.addresses import without_secrets


def needs_weights(subject: str) -> UserError:
    return UserError(
        f"{without_secrets(subject)} is an outside model, which raymt can only ask for translations."
        " Use it with translate, evaluate or compare, without --ensemble and --engine;"
        " or let it teach a model of your own, with data.distillation."
    )
