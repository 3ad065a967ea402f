"""The experiments of the two papers, each a function from a `Simulation` to a `Result`."""

from collections.abc import Callable

from steadfit.experiments import cherkassky_ma, wang
from steadfit.experiments.simulation import Result, Simulation

__all__ = ["EXPERIMENTS", "Result", "Simulation"]

EXPERIMENTS: dict[str, Callable[[Simulation], Result]] = {
    experiment.__name__.replace("_", "-"): experiment
    for experiment in (
        cherkassky_ma.table2,
        cherkassky_ma.noises,
        cherkassky_ma.choice_of_c,
        cherkassky_ma.tube_width,
        cherkassky_ma.sample_size,
        cherkassky_ma.noise_level,
        cherkassky_ma.sparsity,
        cherkassky_ma.cross_validation,
        cherkassky_ma.shrinkage,
        cherkassky_ma.large_n,
        wang.losses,
        wang.gamma,
        wang.power_rule,
        wang.sinc_fits,
        wang.sinc_delta,
        wang.sinc_power,
        wang.kernel_losses,
    )
}
