"""The Transformer, its training step, search, tokenizer and model folder.

Shapes, throughout: B sentences, S source positions, T target positions, N real target tokens, D model width,
H heads, K width of one head, V vocabulary, W beam width.

A registered model carries a renamed copy of this package, so it imports itself only by relative imports.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .translate.translator import Translator

__all__ = ["Translator"]


def __getattr__(name: str) -> Any:
    # Lazy, so that processes which need only the tokenizer or the configuration do not pay for importing torch.
    if name == "Translator":
        from .translate.translator import Translator

        return Translator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
