"""The language of `terms`. Text is parsed, and never evaluated.

sum     = product (("+" | "-") product)*
product = cross ("*" cross)*
cross   = part (":" part)*
part    = "(" sum ")" | "." | "curve(" factor ")" | "I(" factor ")" | factor
factor  = (name | "log(" name ")" | "sqrt(" name ")") (("^" | "**") ["-"] number)?

As in R and patsy, s is curve, and np.log and np.sqrt are log and sqrt.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from steadfit.data.kinds import suggestion
from steadfit.terms.formula import Factor, Term
from steadfit.terms.tokens import Tokens

MOST_CHARACTERS = 100_000
MOST_TERMS = 50_000
MOST_BRACKETS = 20
# Factors that may be handled on the way to the terms, since .:.:. goes on working without adding any.
MOST_STEPS = 500_000
_TOKEN = re.compile(r"""`[^`]+`|"[^"]+"|'[^']+'|\*\*|[\w.]+|\S""")
_NUMBER = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")
# What R and patsy write in another way, each with the way to write it here.
_OURS = {
    r"~": "Write only what follows the ~; the target is y, or --target.",
    r"\b(C|factor)\(": "For C(b) or factor(b) write b, and if it holds numbers give it a categorical type "
    "or --categorical b.",
    r"(^|[-+~])\s*[01]\s*($|[-+])": "For - 1 or + 0 use fit_intercept=False or --no-intercept; omit + 1.",
    r"\b(bs|ns|cr|rcs|poly)\(|\bs\([^()]*,": "For a spline write curve(a), and for a polynomial a + a^2.",
    r"\b(log|sqrt|I)\([^()]*([+/]|\w\s*(-|\*(?!\*)))|log1p": "For a product write a:b. Other arithmetic, as "
    "in log(a+1), needs a column of its own; sqrt(a) takes zeros as they are.",
    r"(?<![\w.])\([^()]*\)\s*(\^|\*\*)": "For (a + b)^2 write (a + b)*(a + b).",
}


@dataclass(frozen=True)
class Formula:
    text: str
    named: tuple[str, ...]
    """The columns that the text names."""
    replaced: frozenset[str]
    """Those whose logarithm or root is asked for, and which `.` therefore passes over."""

    @classmethod
    def of(cls, text: Any) -> "Formula":
        if not isinstance(text, str) or len(text) > MOST_CHARACTERS:
            raise ValueError(
                f'terms must be text of at most {MOST_CHARACTERS:,} characters, such as "log(a) + b*c".'
            )
        parser = _Parser(text, ())
        alone = [term[0] for term in parser.whole() if len(term) == 1]
        return cls(text, tuple(parser.named), frozenset(one.column for one in alone if one.function))

    def terms(self, columns: Sequence[str]) -> list[Term]:
        """For a table with these columns. Lower orders come first."""
        for name in self.named:
            if name not in columns:
                raise ValueError(f"terms: no predictor is named {name!r}. {suggestion(name, columns)}")
        terms = _Parser(self.text, [name for name in columns if name not in self.replaced]).whole()
        if not terms:
            raise ValueError(f"terms: {self.text!r} leaves nothing to predict from.")
        return sorted(terms, key=len)


class _Parser(Tokens):
    def __init__(self, text: str, rest: Sequence[str]) -> None:
        super().__init__(_TOKEN.finditer(text))
        self.text, self.rest, self.steps = text, rest, 0
        self.named: dict[str, None] = {}
        # Factors are ordered by their first appearance, so that a:b and b:a are one term.
        self.order: dict[Factor, int] = {}

    def whole(self) -> list[Term]:
        terms = self._sum(0)
        if self.peek():
            self._fail("'+', '-', '*' or ':' (a name with spaces or signs goes in `quotes`)")
        return terms

    def _sum(self, depth: int) -> list[Term]:
        terms = dict.fromkeys(self._product(depth))
        while sign := self.take("+", "-"):
            for term in self._product(depth):
                if sign == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            _check_count(len(terms))
        return list(terms)

    def _product(self, depth: int) -> list[Term]:
        terms = self._cross(depth)
        while self.take("*"):
            others = self._cross(depth)
            terms = list(dict.fromkeys([*terms, *others, *self._crossed(terms, others)]))
        return terms

    def _cross(self, depth: int) -> list[Term]:
        terms = self._part(depth)
        while self.take(":"):
            terms = self._crossed(terms, self._part(depth))
        return terms

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        _check_count(len(left) * len(right))
        self._spend(len(left) * sum(map(len, right)) + len(right) * sum(map(len, left)))
        pairs = (sorted({*a, *b}, key=self.order.__getitem__) for a in left for b in right)
        return list(dict.fromkeys(map(tuple, pairs)))

    def _part(self, depth: int) -> list[Term]:
        if self.take("("):
            if depth == MOST_BRACKETS:
                raise ValueError(f"terms: brackets may be nested {MOST_BRACKETS} deep.")
            terms = self._sum(depth + 1)
            self._close()
            return terms
        if self.take("."):
            return self._alone(map(Factor, self.rest))
        if wrapper := self._call("curve", "s", "I"):
            line = self._factor()
            self._close()
            return self._alone([line] if wrapper == "I" else [line, replace(line, bent=True)])
        return self._alone([self._factor()])

    def _alone(self, factors: Iterable[Factor]) -> list[Term]:
        terms: list[Term] = [(factor,) for factor in factors]
        self._spend(len(terms))
        for (factor,) in terms:
            self.order.setdefault(factor, len(self.order))
        return terms

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise ValueError(f"terms: expanding them takes over {MOST_STEPS:,} steps, which is the limit.")

    def _factor(self) -> Factor:
        function: Any = self._call("log", "sqrt", "np.log", "np.sqrt").removeprefix("np.")
        name = self._name()
        if function:
            self._close()
        if not self.take("^", "**"):
            return Factor(name, function)
        sign = -1 if self.take("-") else 1
        if not _NUMBER.fullmatch(self.peek()) or not 0 < float(self.peek()) < math.inf:
            self._fail("a power other than 0")
        return Factor(name, function, sign * float(self.take(self.peek())))

    def _name(self) -> str:
        name = self.peek()
        if self.peek(1) == "(" and name.replace(".", "_").isidentifier():
            self._fail("a column's name (the functions are log, sqrt and curve)")
        if _NUMBER.fullmatch(name):
            self._fail("a column's name (quote one that is a number; the intercept has its own setting)")
        quoted = len(name) > 2 and name[0] in "`'\""
        if not quoted and not re.search(r"\w", name):
            self._fail("a column's name")
        self.at += 1
        self.named[name := name[1:-1] if quoted else name] = None
        return name

    def _call(self, *functions: str) -> str:
        function = self.take(*functions) if self.peek(1) == "(" else ""
        self.at += bool(function)
        return function

    def _close(self) -> None:
        if not self.take(")"):
            self._fail("')'")

    def _fail(self, expected: str) -> NoReturn:
        hints = [ours for theirs, ours in _OURS.items() if re.search(theirs, self.text[:2000])]
        raise ValueError(" ".join([f"terms: {self.mismatch(expected)}", *hints]))


def _check_count(terms: int) -> None:
    if terms > MOST_TERMS:
        raise ValueError(f"terms: there are over {MOST_TERMS:,} of them, which is the limit.")
