"""What a user can ask of a kernel fit, checked once."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from steadfit.data.checks import numbers
from steadfit.fitting.settings import Settings
from steadfit.kernels import Kernel
from steadfit.settings import check_number

# The sigmoid kernel is no inner product, so it has no columns to fit.
KERNELS = ("rbf", "laplacian", "poly", "linear")
MOST_RANK = 4000


@dataclass(frozen=True)
class KernelSettings:
    shared: Settings
    kernel: Kernel
    tuned: bool
    """Whether the kernel's gamma is still to be chosen."""
    rank: int | None
    """The most centres; None leaves it to the tolerance."""

    @classmethod
    def of(
        cls,
        loss: Any = "auto",
        *,
        kernel: Any = "rbf",
        gamma: Any = "auto",
        degree: Any = 3,
        coef0: Any = 1.0,
        rank: Any = "auto",
        **shared: Any,
    ) -> "KernelSettings":
        """From the parameters of `RobustKernelRegressor`."""
        if not isinstance(kernel, str) or kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(KERNELS)}; got {kernel!r}.")
        if np.ndim(gamma):
            gamma = numbers("gamma", gamma, 1).astype(float)
        else:
            check_number("gamma", gamma, words=("auto",))
        check_number("coef0", coef0, closed=True)
        if not isinstance(degree, Integral) or int(degree) < 1:
            raise ValueError(f"degree must be a whole number of at least 1; got {degree!r}.")
        open_rank, tuned = (isinstance(given, str) and given == "auto" for given in (rank, gamma))
        if not (open_rank or (isinstance(rank, Integral) and 1 <= int(rank) <= MOST_RANK)):
            raise ValueError(f'rank must be "auto" or a whole number from 1 to {MOST_RANK}; got {rank!r}.')
        settings = Settings.of(loss, standardize=False, **shared)
        if settings.filling and np.ndim(gamma):  # One value for each column leaves no room for more columns.
            settings = replace(settings, filling=replace(settings.filling, effects=False))
        return cls(
            settings,
            Kernel(kernel, 1.0 if tuned else gamma, int(degree), float(coef0)),
            tuned,
            None if open_rank else int(rank),
        )
