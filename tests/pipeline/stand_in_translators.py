"""What stands in for a model in the tests of documents."""

from model.text.content import Close, Open


def capitals(content):
    return tuple(item.upper() if isinstance(item, str) else item for item in content)


def backwards(content):
    """The words and the marks in the opposite order."""
    turned = {Open: Close, Close: Open}
    return tuple(
        " ".join(item.split(" ")[::-1])
        if isinstance(item, str)
        else turned[type(item)](item.key)
        if type(item) in turned
        else item
        for item in reversed(content)
    )


def saying(text):
    """Writes `text` for each string, and keeps the marks."""
    return lambda content: tuple(text if isinstance(item, str) else item for item in content)


def translated(kind, text, translate=capitals, languages=("en", "de")):
    document = kind.from_text(text, languages, "file")
    return document.filled([translate(segment) for segment in document.segments])
