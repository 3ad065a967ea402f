"""Reading a formula's tokens, for the parsers of `terms` and of `curve`."""

import re
from collections.abc import Iterable


class Tokens:
    def __init__(self, matches: Iterable[re.Match[str]]) -> None:
        self.tokens, self.at = list(matches), 0

    def peek(self, ahead: int = 0) -> str:
        """The next token or a later one, and "" beyond the end."""
        return self.tokens[self.at + ahead].group() if self.at + ahead < len(self.tokens) else ""

    def take(self, *wanted: str) -> str:
        """Consumes the next token if it is one of these, and otherwise returns ""."""
        token = self.peek() if self.peek() in wanted else ""
        self.at += bool(token)
        return token

    def mismatch(self, expected: str) -> str:
        token = self.peek()
        found = f"{token[:40]!r} at character {self.tokens[self.at].start() + 1}" if token else "the end"
        return f"expected {expected}, but found {found}."
