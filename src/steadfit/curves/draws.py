"""Random starting values that suit the data's units, whatever the formula.

An order of magnitude is passed down the formula's tree, as in dimensional analysis. The whole should be of
the size of y, and a function's argument near 1. In a product, the unknown factor gets the size that the known
one leaves. In a sum, the unknown term is as large as the other, or cancels it at some row, as a peak's centre
does. Each draw looks at two random rows, so that a size can be a value or a difference.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.arrays import Floats
from steadfit.curves.form import Form

_OPERATIONS: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    **{name: getattr(np, name) for name in ("negative", "exp", "log", "sqrt", "sin", "cos", "tanh", "abs")},
    "atan": np.arctan,
}


def draws(
    form: Form, x: Floats, y: Floats, known: Mapping[str, float], count: int, rng: np.random.Generator
) -> Floats:
    """(count, parameters), with logarithms of the positive ones. Some may not be finite."""
    rows = rng.integers(len(y), size=(2, count))
    drawing = _Drawing(form, x[rows], len(y), rng)
    drawing.values |= {name: np.full(count, float(value)) for name, value in known.items()}
    with np.errstate(all="ignore"):
        drawing.draw(len(form.steps) - 1, y[rows[0]])
        found = np.column_stack([drawing.values[name] for name in form.parameters])
        return np.where(form.positive, np.log(np.abs(found)), found)


class _Drawing:
    def __init__(self, form: Form, x: Floats, rows: int, rng: np.random.Generator) -> None:
        self.form, self.x, self.rows, self.rng, self.count = form, x, rows, rng, x.shape[1]
        self.values: dict[str, Floats] = {}

    def draw(self, at: int, size: Floats | None) -> Any:
        """Gives values to the parameters below this step, and returns its value at each draw's two rows."""
        step = self.form.steps[at]
        if step.operation == "number":
            return np.float64(step.number)
        if step.operation == "column":
            return self.x[:, :, int(step.number)]
        if step.operation == "parameter":
            if step.name not in self.values:
                value = self._factor(0.2, 5) if size is None else size
                positive = self.form.positive[self.form.parameters.index(step.name)]
                self.values[step.name] = np.abs(value) if positive else value
            return self.values[step.name]
        if not self._unknown(at):
            return _OPERATIONS[step.operation](*(self.draw(each, None) for each in step.operands))
        if len(step.operands) == 1:
            return _OPERATIONS[step.operation](
                self.draw(*step.operands, self._argument(step.operation, size))
            )
        if step.operation == "^":
            return np.power(*self._power(step.operands[0], step.operands[1], size))
        order = sorted(
            step.operands, key=lambda each: (self._scalable(each), "" not in self.form.below[each])
        )
        is_sum, swapped = step.operation in "+-", order[0] != step.operands[0]
        first = self.draw(order[0], size if is_sum else None)
        if not self._unknown(order[1]):
            size = None
        elif is_sum:
            size = self._term(first, size) * (1 if step.operation == "+" else -1)
        elif size is not None:
            other = self._size(first)
            size = size / other if step.operation == "*" else size * other if swapped else other / size
        second = self.draw(order[1], size)
        return _OPERATIONS[step.operation](*((second, first) if swapped else (first, second)))

    def _term(self, other: Any, size: Floats | None) -> Floats:
        """A term of like size, one that cancels the other, or one that makes up the sum's size."""
        like = self._size(other) * self._factor(0.03, 30)
        if np.ndim(other) == 2:
            cancelling = (other[1] - other[0]) * self._factor(0.003, 1) - other[1]
            like, other = self._either(cancelling, like), other[0]
        return like if size is None else self._either(size - other, like, 0.25)

    def _argument(self, function: str, size: Floats | None) -> Floats | None:
        if function in ("sin", "cos"):  # Up to a cycle for every two rows.
            return np.abs(self._factor(0.3, 3 * self.rows))
        if function in ("negative", "abs", "sqrt"):
            return None if size is None else size**2 if function == "sqrt" else -size
        usual = np.abs(self._factor(0.1, 30)) if function == "log" else self._factor(0.1, 30)
        if size is None or function in ("atan", "tanh"):
            return usual
        return self._either(np.exp(size) if function == "log" else np.log(np.abs(size)), usual, 0.25)

    def _power(self, base: int, exponent: int, size: Floats | None) -> tuple[Any, Any]:
        if not self._unknown(base) and ("" in self.form.below[exponent] or "" not in self.form.below[base]):
            value = self.draw(base, None)  # An exponential in another base.
            return value, self.draw(exponent, self._argument("exp", size) / self._size(np.log(value)))
        power = self.draw(exponent, None)
        if "" in self.form.below[exponent]:
            return self.draw(base, np.exp(self._factor(0.1, 30) / self._size(power))), power
        return self.draw(base, None if size is None else np.abs(size) ** (1 / power)), power

    def _unknown(self, at: int) -> bool:
        return any(name and name not in self.values for name in self.form.below[at])

    def _scalable(self, at: int) -> bool:
        """Whether its unknown parameters can give this step any size."""
        operation, operands = self.form.steps[at][:2]
        if operation in ("*", "/", "negative", "abs", "sqrt", "^"):
            return any(map(self._scalable, operands[: 1 if operation == "^" else 2]))
        if operation in ("+", "-"):
            return all(map(self._scalable, operands))
        return operation == "parameter" and self._unknown(at)

    def _size(self, value: Any) -> Any:
        if np.ndim(value) < 2:
            return value
        difference = value[0] - value[1]
        return self._either(np.where(difference != 0, difference, value[0]), value[0])

    def _factor(self, low: float, high: float) -> Floats:
        """Of either sign, and uniform in its logarithm."""
        uniform = self.rng.uniform(-1, 1, self.count)
        return np.copysign(low * (high / low) ** np.abs(uniform), uniform)

    def _either(self, one: Any, other: Any, chance: float = 0.5) -> Floats:
        return np.where(self.rng.random(self.count) < chance, one, other)
