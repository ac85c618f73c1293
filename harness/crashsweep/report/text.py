"""Users' text, made safe to show, and the small change of wording."""

_NAMED = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def visible(text: str) -> str:
    """One line, with every character that does not print spelled as an escape.

    That covers what a terminal would obey, what reorders text, and what XML and UTF-8 cannot hold.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def _escape(char: str) -> str:
    code = ord(char)
    if code < 0x100:
        return _NAMED.get(char, f"\\x{code:02x}")
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def visible_lines(text: str) -> list[str]:
    """As `visible`, for text whose line breaks are meant, such as a log."""
    lines = text.replace("\r\n", "\n").rstrip("\n").split("\n")
    return [visible(line.expandtabs(4)) for line in lines]


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
