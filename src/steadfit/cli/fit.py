"""`steadfit fit`: its options. The work is in `fitting`."""

from pathlib import Path
from typing import Annotated

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import option

Names = list[str] | None


def fit(
    file: shared.File,
    target: Annotated[
        str | None, option("NAME|NUMBER", "The column to predict; by default the last.", "--target", "-t")
    ] = None,
    features: Annotated[Names, option("A,B", "Predict from these columns only.")] = None,
    ignore: Annotated[Names, option("A,B", "Leave these columns out.")] = None,
    categorical: Annotated[Names, option("A,B", "These columns hold codes, not amounts.")] = None,
    terms: Annotated[
        str | None,
        option("TEXT", 'What to fit, such as "log(area) + rooms*district + curve(age)"; . is the rest.'),
    ] = None,
    weights: Annotated[str | None, option("NAME", "The column that says how much each row counts.")] = None,
    weights_are: Annotated[
        shared.Readings | None,
        option(
            "frequency|precision|sampling",
            "Repeats, inverse variances or survey weights; by default told from the data.",
        ),
    ] = None,
    exposure: Annotated[
        str | None, option("NAME", "The column that multiplies the mean, such as years insured.")
    ] = None,
    group: Annotated[str | None, option("NAME", "Rows with the same label here may share noise.")] = None,
    time: Annotated[
        str | None, option("NAME", "Rows with near dates or numbers here may share noise.")
    ] = None,
    increasing: Annotated[Names, option("A,B", "Predictions may only rise along these columns.")] = None,
    decreasing: Annotated[Names, option("A,B", "Predictions may only fall along these columns.")] = None,
    loss: Annotated[
        str,
        option(
            "NAME[:VALUE]",
            "auto (the default), squared, absolute, huber, one_sided_huber, epsilon_insensitive, "
            "squared_epsilon_insensitive, quantile, expectile, power, student_t, bisquare, "
            "poisson, gamma, tweedie or bernoulli. "
            "A value or rule may follow: huber:2.5, epsilon_insensitive:cherkassky_ma, student_t:df=4.",
        ),
    ] = "auto",
    quantiles: Annotated[
        Names, option("0.1,0.9", "Fit these quantiles; they never cross.", "--quantiles", "--quantile")
    ] = None,
    kernel: Annotated[str | None, option("NAME", "Fit a curved surface: rbf, laplacian or poly.")] = None,
    gamma: Annotated[str, option("NUMBER", "The kernel's inverse squared width; by default tuned.")] = "auto",
    degree: Annotated[int | None, option("NUMBER", "Of the poly kernel; by default 3.", min=1)] = None,
    rank: Annotated[
        int | None, option("NUMBER", "The most centres that the kernel fit keeps.", min=1)
    ] = None,
    penalty: Annotated[
        str, option("NAME[:VALUE]", "l2 (the default), l1, elastic_net, lq or entropy.")
    ] = "l2",
    alpha: Annotated[str, option("NUMBER", "The penalty's strength, 0 for none; by default tuned.")] = "auto",
    link: Annotated[str, option("NAME", "identity (the default), log or logit.")] = "identity",
    reject: Annotated[
        bool | None,
        typer.Option(
            "--reject/--no-reject", help="Leave gross errors out. By default only with --loss auto."
        ),
    ] = None,
    sigma: Annotated[
        float | None, option("NUMBER", "The noise's known standard deviation, for rules.")
    ] = None,
    no_intercept: Annotated[bool, typer.Option("--no-intercept", help="Fit through the origin.")] = False,
    no_standardize: Annotated[
        bool, typer.Option("--no-standardize", help="Penalise coefficients in their own units.")
    ] = False,
    tol: Annotated[float | None, option("NUMBER", "The relative error at which the solver stops.")] = None,
    max_iter: Annotated[int | None, option("NUMBER", "The most iterations of the solver.", min=1)] = None,
    seed: Annotated[int, option("NUMBER", "Picks the rows that tuning looks at in a long table.", min=0)] = 0,
    confidence: Annotated[float, option("LEVEL", "Of the coefficients' intervals; by default 0.95.")] = 0.95,
    save: Annotated[Path | None, option("MODEL.json", "Save the model, for steadfit predict.")] = None,
    report: Annotated[Path | None, option("PAGE.html", "Write a web page with plots.")] = None,
    rows: Annotated[
        Path | None, option("OUT.csv", "Write every row with its expected value, status and reason.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object instead of the summary.")
    ] = False,
    separator: shared.Separator = None,
    encoding: shared.TextEncoding = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    sheet: shared.Sheet = None,
    missing: shared.Missing = None,
    missing_cells: shared.MissingCells = shared.Gaps.fill,
    scheduler: shared.Scheduler = None,
) -> None:
    """Fit a table, and say which loss suits it, what each column does and which rows look wrong."""
    from steadfit.cli import fitting, parameters
    from steadfit.cli.job import Job
    from steadfit.settings import check_number

    check_number("--confidence", confidence, 0.0, 1.0)
    shared.check_outputs([file], save=save, report=report, rows=rows)
    given = {
        "loss": parameters.loss_of(loss, quantiles or []),
        "penalty": parameters.penalty_of(penalty),
        "alpha": parameters.number_or_word(alpha),
        "gamma": parameters.number_or_word(gamma),
        "kernel": kernel,
        "degree": degree,
        "rank": rank,
        "link": link,
        "reject": reject,
        "sigma": sigma,
        "fit_intercept": not no_intercept,
        "standardize": not no_standardize,
        "tol": tol,
        "max_iter": max_iter,
        "random_state": seed,
        "missing": "refuse" if missing_cells == "skip" else None,
        "terms": terms,
        "weights": weights_are and weights_are.value,
    }
    if weights_are and not weights:
        raise ValueError("--weights-are needs --weights.")
    circumstances = {"exposure": exposure, "groups": group, "time": time}
    job = Job(
        file,
        shared.read_options(separator, encoding, header, decimal, dates, sheet, missing),
        parameters.for_estimator(given),
        target,
        features or [],
        ignore or [],
        categorical or [],
        weights,
        scheduler,
        {argument: name for argument, name in circumstances.items() if name is not None},
        increasing or [],
        decreasing or [],
    )
    fitting.run(job, confidence, save, report, rows, as_json)
