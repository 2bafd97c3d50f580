"""Names that users give: when two are the same, and how one is shown."""

import unicodedata


def folded(name: str) -> str:
    """The name without its letter case, its extra spaces, and the way its accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def one_line(text: str) -> str:
    """Text that can neither break a line nor command a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
