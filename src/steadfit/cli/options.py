"""Each command's options. A field is an option of that name, and a class's docstring is its help."""

# Typer takes a default as the description of an option, and never passes it on.
# ruff: noqa: RUF009

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from typer import Argument, Option


def option(metavar: str, help: str, *flags: str, default: Any = None, **settings: Any) -> Any:
    return Option(default, *flags, metavar=metavar, help=help, show_default=False, **settings)


def columns(help: str) -> Any:
    return option("A,B", help, default=[])


@dataclass(kw_only=True)
class FileOptions:
    """For every command that reads a table. Being keywords, they are listed after the command's own."""

    file: str = Argument(
        metavar="FILE",
        help="CSV or other text, Excel, Parquet, Feather or JSON lines; - for standard input; or 'parts/*'.",
    )
    separator: str | None = option("CHAR", "What separates cells: a character, 'tab' or 'space'.")
    encoding: str | None = option("NAME", "For text that is not UTF-8, UTF-16 or Western Windows.")
    header: int | None = option("LINE", "The line that holds the names; 0 for none.", min=0)
    decimal: Literal["point", "comma"] | None = option(
        "point|comma", "The decimal mark, where 1.234 could be either."
    )
    dates: Literal["dmy", "mdy"] | None = option(
        "dmy|mdy", "The order of day and month, where it could be either."
    )
    sheet: str | None = option("NAME", "The sheet of a workbook, by name or number.")
    table: int | None = option("N", "Which table, where a file holds several; the notes number them.", min=1)
    missing: list[str] = option("TEXT", "A cell that means no value, such as -999. Repeatable.", default=[])
    scheduler: str | None = option("ADDRESS", "Work on this Dask cluster.")


@dataclass(kw_only=True)
class PredictorOptions(FileOptions):
    """For the commands that take predictors from the table."""

    missing_cells: Literal["fill", "skip"] = option(
        "fill|skip", "Fill missing predictors (the default), or skip such rows.", default="fill"
    )


@dataclass
class Fit(PredictorOptions):
    """Fit a table, and say which loss suits it, what each column does and which rows look wrong."""

    target: str | None = option(
        "NAME|NUMBER", "The column to predict; by default the last.", "--target", "-t"
    )
    features: list[str] = columns("Predict from these columns only.")
    ignore: list[str] = columns("Leave these columns out.")
    categorical: list[str] = columns("These columns hold codes, not amounts.")
    terms: str | None = option(
        "TEXT", 'What to fit, such as "log(area) + rooms*district + curve(age)"; . is the rest.'
    )
    weights: str | None = option("NAME", "The column that says how much each row counts.")
    weights_are: Literal["auto", "frequency", "precision", "sampling"] | None = option(
        "frequency|precision|sampling",
        "Repeats, inverse variances or survey weights. Only repeats count more than once in the errors.",
    )
    exposure: str | None = option("NAME", "The column that multiplies the mean, such as years insured.")
    group: list[str] = columns("Rows with the same label in this column, or in one of two, may share noise.")
    time: str | None = option("NAME", "Rows with near dates or numbers here may share noise.")
    censored: str | None = option(
        "NAME", "The column with -1 where the target is an upper limit, and 1 where a lower. <0.5 needs none."
    )
    censored_below: float | None = option("NUMBER", "Targets of this or less are known only to lie below it.")
    censored_above: float | None = option("NUMBER", "Targets of this or more are known only to lie above it.")
    increasing: list[str] = columns("Predictions may only rise along these columns.")
    decreasing: list[str] = columns("Predictions may only fall along these columns.")
    loss: str = option(
        "NAME[:VALUE]",
        "auto (the default), squared, absolute, huber, one_sided_huber, epsilon_insensitive, "
        "squared_epsilon_insensitive, quantile, expectile, power, student_t, bisquare, "
        "poisson, gamma, tweedie, bernoulli or censored:LAW. "
        "A value or rule may follow: huber:2.5, epsilon_insensitive:cherkassky_ma, student_t:df=4.",
        default="auto",
    )
    quantiles: list[str] = option(
        "0.1,0.9", "Fit these quantiles; they never cross.", "--quantiles", "--quantile", default=[]
    )
    curve: str | None = option(
        "NAME|FORMULA",
        "Fit a stated curve: logistic4, logistic5, michaelis_menten, decay, decay2, gompertz, power, peak, "
        'hinge, or a formula such as "a*(1 - exp(-k*time))".',
    )
    start: list[str] = option("NAME=VALUE,…", "Starting values for the curve; none are needed.", default=[])
    fix: list[str] = option("NAME=VALUE,…", "The curve's parameters that are known.", default=[])
    shared: list[str] = columns("The curve's parameters that all levels of a category have in common.")
    kernel: str | None = option("NAME", "Fit a curved surface: rbf, laplacian or poly.")
    gamma: str = option("NUMBER", "The kernel's inverse squared width; by default tuned.", default="auto")
    degree: int | None = option("NUMBER", "Of the poly kernel; by default 3.", min=1)
    rank: int | None = option("NUMBER", "The most centres that the kernel fit keeps.", min=1)
    penalty: str = option("NAME[:VALUE]", "l2 (the default), l1, elastic_net, lq or entropy.", default="l2")
    alpha: str = option("NUMBER", "The penalty's strength, 0 for none; by default tuned.", default="auto")
    link: str = option("NAME", "identity (the default), log or logit.", default="identity")
    reject: bool | None = Option(
        None, "--reject/--no-reject", help="Leave gross errors out. By default only with --loss auto."
    )
    sigma: float | None = option("NUMBER", "The noise's known standard deviation, for rules.")
    no_intercept: bool = Option(False, "--no-intercept", help="Fit through the origin.")
    no_standardize: bool = Option(False, "--no-standardize", help="Penalise coefficients in their own units.")
    tol: float | None = option("NUMBER", "The relative error at which the solver stops.")
    max_iter: int | None = option("NUMBER", "The most iterations of the solver.", min=1)
    seed: int = option("NUMBER", "Picks the rows that tuning looks at in a long table.", default=0, min=0)
    cov_type: Literal["robust", "classical"] | None = option(
        "robust|classical", "classical gives the textbook's errors, tests and bands, for noise of one size."
    )
    confidence: float = option("LEVEL", "Of the coefficients' intervals; by default 0.95.", default=0.95)
    limits: str | None = option("NAME", "Add this predictor's decision, detection and quantification limits.")
    compare: list[str] = columns("Add the means at these columns' levels, and their differences or a slope.")
    within: str | None = option("NAME", "Make those comparisons within each level of this column.")
    reference: list[str] = option(
        "[NAME=]LEVEL", "The level that others are measured and compared against. Repeatable.", default=[]
    )
    by: list[str] = columns("Make a separate fit for each label in these columns.")
    coefficients: Path | None = option("OUT.csv", "Write the table of coefficients.")
    save: Path | None = option("MODEL.json", "Save the model, for steadfit predict.")
    report: Path | None = option("PAGE.html", "Write a web page with plots.")
    rows: Path | None = option("OUT.csv", "Write every row with its expected value, status and reason.")
    as_json: bool = Option(False, "--json", help="Print one JSON object instead of the summary.")


@dataclass
class ModelOptions(PredictorOptions):
    """For the commands that apply a saved model."""

    model: Path = Argument(metavar="MODEL", help="A file from steadfit fit --save.")
    exposure: str | None = option(
        "NAME|1", "The column of exposures, if not named as in the fit; 1 for rates."
    )


@dataclass
class Predict(ModelOptions):
    """Predict each row of a table with a saved model, as CSV, and flag the rows to doubt."""

    interval: float | None = option("LEVEL", "Add bounds that hold this share of new rows, such as 0.9.")
    output: Path | None = option("FILE.csv", "Write here instead of to standard output.", "--output", "-o")
    keep: list[str] = columns("Copy these columns to the output.")
    solve_for: str | None = option(
        "NAME", "Give the value of this predictor at which the fit equals the row's target."
    )
    contributions: bool = Option(
        False, "--contributions", help="Add each predictor's part in the prediction."
    )
    centile: bool = Option(
        False, "--centile", help="Add where each row's target lies among fitted quantiles."
    )


@dataclass
class Score(ModelOptions):
    """Measure a saved model's error on a table with known targets, and say which rows look wrong."""

    target: str | None = option(
        "NAME|NUMBER", "The observed values, if not named as in the fit.", "--target", "-t"
    )
    interval: float = option("LEVEL", "The band that is checked; by default 0.9.", default=0.9)
    by: str | None = option("NAME", "Also give actual against expected for each label in this column.")
    as_json: bool = Option(False, "--json", help="Print one JSON object instead of text.")


@dataclass
class Export:
    """Write a saved linear model as an SQL query or a spreadsheet formula."""

    model: Path = Argument(metavar="MODEL", help="A file from steadfit fit --save.")
    to: Literal["sql", "excel"] = option("sql|excel", "The form; by default sql.", default="sql")
    table: str | None = option("NAME", "The table that the query reads; by default data.")
    keep: list[str] = columns("The table's columns that the query gives beside the prediction.")
    layout: list[str] = option(
        "A,B", "The sheet's columns from the left, if not as in the fitted file.", "--columns", default=[]
    )
    exposure: str | None = option(
        "NAME|1", "The column of exposures, if not named as in the fit; 1 for rates."
    )
    output: Path | None = option("FILE", "Write here instead of to standard output.", "--output", "-o")


@dataclass
class Check(FileOptions):
    """List the cells that look wrong beside the rest of their row. The exit status is 3 if there are any."""

    ignore: list[str] = columns("Leave these columns out.")
    categorical: list[str] = columns("These columns hold codes, not amounts.")
    output: Path | None = option("OUT.csv", "Write the whole list.", "--output", "-o")
    report: Path | None = option("PAGE.html", "Write a web page with plots.")
    as_json: bool = Option(False, "--json", help="Print one JSON object instead of text.")


@dataclass(kw_only=True)
class Agree(FileOptions):
    """Compare two methods that measured the same samples: Deming, Passing-Bablok and Bland-Altman."""

    a: str = Argument(metavar="A", help="The column of the reference method, by name or number.")
    b: str = Argument(metavar="B", help="The column of the method that is compared with it.")
    error_ratio: float = option(
        "NUMBER", "The variance of A's errors over that of B's; by default 1.", default=1.0
    )
    confidence: float = option("LEVEL", "Of the intervals; by default 0.95.", default=0.95)
    report: Path | None = option("PAGE.html", "Write a web page with both plots.")
    as_json: bool = Option(False, "--json", help="Print one JSON object instead of text.")


@dataclass
class Reproduce:
    """Rerun an experiment from the two papers, and write its table and figure."""

    name: str | None = Argument(None, help="An experiment, or 'all'. Without one, they are listed.")
    output: Path = Option(
        Path("reproduced"), "--output", "-o", file_okay=False, help="The folder for NAME.csv and NAME.png."
    )
    runs: int | None = Option(
        None, min=2, max=100_000, help="Data sets for each setting, in place of 20 to 400."
    )
    seed: int = Option(0, min=0, help="The seed of the simulated data.")
    jobs: int | None = Option(None, min=1, help="Processes to use; by default one a core.")
