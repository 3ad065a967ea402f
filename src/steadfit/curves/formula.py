"""The language of `curve`. Text is parsed into a list of steps, and never evaluated.

sum     = product (("+" | "-") product)*
product = signed (("*" | "/") signed)*
signed  = ("+" | "-") signed | atom (("^" | "**") signed)?
atom    = number | name | function "(" sum ")" | "(" sum ")"
"""

import math
import re
from typing import NamedTuple, NoReturn

from steadfit.terms.tokens import Tokens

FUNCTIONS = ("exp", "log", "sqrt", "sin", "cos", "atan", "tanh", "abs")
# This also bounds the depth of recursion over a formula.
MOST_TOKENS = 400
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NAME = r"""`[^`]+`|"[^"]+"|'[^']+'|[^\W\d][\w.]*"""
_TOKEN = re.compile(rf"{_NUMBER}|{_NAME}|\*\*|\S")


class Step(NamedTuple):
    """An operation on the results of earlier steps. The last step gives the formula's value."""

    operation: str
    """"number", "name", "negative", one of + - * / ^, or a function."""
    operands: tuple[int, ...] = ()
    number: float = 0.0
    name: str = ""


def parse(text: str) -> tuple[Step, ...]:
    parser = _Parser(text)
    try:
        parser.sum()
    except RecursionError:
        raise ValueError("curve: the brackets are nested too deeply.") from None
    if parser.peek() in ("=", "~"):
        parser.fail("only the formula's right side, since the target is given apart (--target)")
    if parser.peek():
        parser.fail("one of + - * / ^ (a name with spaces or signs goes in `quotes`)")
    return tuple(parser.steps)


class _Parser(Tokens):
    """Each rule appends its steps, and returns the place of the last."""

    def __init__(self, text: str) -> None:
        super().__init__(_TOKEN.finditer(text[: 100 * MOST_TOKENS + 1]))
        self.steps: list[Step] = []
        if len(self.tokens) > MOST_TOKENS or len(text) > 100 * MOST_TOKENS:
            raise ValueError(f"curve: a formula may have {MOST_TOKENS} names, numbers and signs at most.")

    def sum(self) -> int:
        left = self._product()
        while sign := self.take("+", "-"):
            left = self._add(Step(sign, (left, self._product())))
        return left

    def _product(self) -> int:
        left = self._signed()
        while sign := self.take("*", "/"):
            left = self._add(Step(sign, (left, self._signed())))
        return left

    def _signed(self) -> int:
        if sign := self.take("+", "-"):
            return self._signed() if sign == "+" else self._add(Step("negative", (self._signed(),)))
        base = self._atom()
        return self._add(Step("^", (base, self._signed()))) if self.take("^", "**") else base

    def _atom(self) -> int:
        token = self.peek()
        if self.take("("):
            inner = self.sum()
            return inner if self.take(")") else self.fail("')'")
        if re.fullmatch(_NUMBER, token) or token == "pi":
            return self._add(Step("number", number=math.pi if self.take(token) == "pi" else float(token)))
        if not re.fullmatch(_NAME, token):
            self.fail("a number, a name or '('")
        if self.peek(1) != "(":
            return self._add(Step("name", name=token[1:-1] if self.take(token)[0] in "`'\"" else token))
        if not self.take(*FUNCTIONS):
            self.fail(f"one of the functions {', '.join(FUNCTIONS)} (a product needs *)")
        return self._add(Step(token, (self._atom(),)))

    def _add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def fail(self, expected: str) -> NoReturn:
        raise ValueError(f"curve: {self.mismatch(expected)}")
