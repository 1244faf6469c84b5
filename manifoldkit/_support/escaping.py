"""Users' text on its way to a terminal or a picture, where it must stay text."""


def printable(text: str) -> str:
    """Return `text` with escapes in place of control codes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
