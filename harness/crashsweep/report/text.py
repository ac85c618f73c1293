"""Users' text, made safe to show, and the small change of wording."""


def visible(text: str) -> str:
    """One line, with every character that does not print spelled as an escape.

    That covers what a terminal would obey, what reorders text, and what XML and UTF-8 cannot hold.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def visible_lines(text: str) -> list[str]:
    """As `visible`, for text whose line breaks are meant, such as a log."""
    lines = text.replace("\r\n", "\n").rstrip("\n").split("\n")
    return [visible(line.expandtabs(4)) for line in lines]


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
