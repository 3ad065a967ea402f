"""The numbers by which the default decides, each with its reason.

`benchmarks/ablation.py` measures what each rule earns.
"""

# ---- The sample

SAMPLE_ROWS, ROWS_PER_COLUMN = 2000, 20
"""Enough to tell kinds of noise apart, and to keep the fit's variance at a twentieth of the noise's."""
LARGEST_SHARE = 0.02
"""While tuning, no row has more of the weight than this, unless that is only a few typical weights."""
FEWEST_TALLIED = 30
"""With fewer distinct rows than this, repeats are needed to tell the noise, and so each of them counts."""
MIXED_SHARE = 0.1
"""Repeats were drawn one by one if this share of the distinct rows have an X that occurs with another y."""
STRAY_SHARE = 0.2
"""X fixes y if under this share of such rows' weight is on targets other than each X's commonest."""
GATHERED_ROWS = 1000
"""Of the far rows outside the sample, this many are looked at together. That shows a group of 1 in 100."""
RARE_ROWS = 8
"""A kernel has no axis for what its sample lacks, so that gets this many rows of each rare level."""
SLIGHT_MOVE = 0.05
"""All rows are judged again only if that would move the fit by this share of its own variance."""
SIMILAR_CUTOFF = 1.5
"""A sample places the cutoff in a long tail to about this factor."""
MOST_ROUNDS = 12
"""Outliers settle in two or three rounds. Only a kernel, whose widths move meanwhile, needs more."""

# ---- y and the columns, each on its own

TIED_SHARE = 0.2
"""A value that this share of the rows has, such as "no claim", is a point mass and no outlier."""
FILL_GAP = 20.0
"""A repeated y this many times as far from the median as the next value is a fill value."""
CELL_REACH = 7.0
"""A cell is far beyond this many root mean squares of the cells before it. Exponential tails stay within."""
CELL_SCORE = 3.0
"""It is far only if its logarithm also lies this many standard deviations beyond what its row predicts."""
CELL_MARGIN = 1.5
"""Nats by which an ordinary value must explain y better than the far cell. That spares cells of no effect."""
FEWEST_WRONG_CELLS = 3
"""So many far cells that contradict the fit show that such cells are wrong in new rows too."""
FEWEST_LEVELS = 3
"""So many neighbouring 0/1 columns that exclude each other are the levels of one category."""

# ---- Residuals

NEAREST_OUTLIER = 4.0
"""No row within this many standard deviations is an error. Of Gaussian rows, 1 in 16,000 lies beyond."""
QUIETEST = 0.25
"""In judging a row, s(x) is at least this share of its median. A smaller miss harms no estimate."""
TRIMMED = 3.5
"""A start keeps the rows within this many standard deviations. The others must earn their way back."""
TAILS = (0.0, 0.12, 0.25, 0.4, 0.6, 0.85, 1.2, 1.6, 2.1)
"""Tukey's g for each side of the noise: 0 is Gaussian, 0.5 about exponential, and g a lognormal's sigma."""
TAIL_PRIOR = 4.0
"""Nats against each unit of g. On few rows, a tail that is long on one side is more often errors."""
ERROR_EVIDENCE = 2.0
"""And so many more for each error on the other side."""
AMOUNTS_TAIL = 1.2
"""Where most rows have one value, such as "no claim", the others are amounts, whose g is often this large."""
ERROR_SHARES = (0.0, 0.001, 0.003, 0.01, 0.03, 0.07, 0.15, 0.3, 0.5)
ERROR_SHARE_PRIOR = (6.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.1)
"""Half of all tables are believed free of errors, and the others' shares evenly spread in logarithm."""
ERROR_ONSETS, ERROR_DECAY = (2.5, 6.0, 15.0, 200.0), 0.7
"""Errors exceed z standard deviations with chance (onset/z)^decay, and so outlast any real tail."""
SHIFT_SHARES, SHIFT_ONSETS, SHIFT_DECAY, SHIFT_PRIOR = (0.08, 0.25), (6.0, 8.5, 12.0, 17.0, 24.0), 3.0, 0.3
"""Errors with one cause, such as a wrong zero, lie close together. That takes clear evidence."""
ANY_SIZE = 0.1
"""Under any law, this share lies below the onset and as many far above, so that no gap invites a tail."""
VALLEY_SCORE, VALLEY_SHARE = 3.0, 0.15
"""Standard errors by which rows must grow common again beyond a valley, and the most that may lie there."""
TENFOLD = (5.0, 20.0)
"""A y between these multiples of its fitted value looks like a slipped decimal point."""
COMMON_ERRORS = 0.05
"""With more of the rows set aside than this, s(x) is taken from the bulk of the others alone."""
VAGUE = 3.0
"""A fit knows little of a row if its fitted value has this many times the noise's variance."""
LONE_REACH = 1.5
"""A fit understates its error in such a row, by up to this times the root of that ratio."""
RARE_ERRORS = 0.025
"""From this share of clear errors on, a y must lie nearer the range of the others to be believed."""
RANGE_MARGIN = 0.1
"""Among many errors, a y this many ranges beyond those that a linear fit keeps is one for a kernel too."""
CLEARLY = 0.8
"""A row goes once it is an error with this chance. Losing a real row costs more than keeping a wrong one."""
MOST_EVIDENCE = 2000.0
"""Residuals count as at most this many, since no family of tails is right to the precision of more."""
MOST_SET_ASIDE = 0.4
"""A fit that calls more of the rows errors has settled on one part of the data."""

# ---- Regions of X whose rows are far off together

REGION_EVIDENCE, CONDITION_EVIDENCE, AGREEMENT_EVIDENCE = 4.0, 3.0, 2.0
"""Nats needed beyond the cost of the search: for a region, a further condition, and a level that agrees."""
LEVEL_CREDIT = 7.0
"""Further nats for a level with three far rows that agree, which as errors would spoil only that level."""
MOST_REGIONS, MOST_CONDITIONS = 8, 3
"""Of each round. Later rounds find further regions."""
REGION_REACH = 5.0
"""A region's rows are sound within this many of its own standard deviations, which rest on few rows."""
FEWEST_OF_A_KIND = 4
"""Fewer far rows than this cannot show that they go with a column."""
ALIKE = 1.5
"""Errors are as easy to notice in rows whose fitted values differ by under this factor."""
KIND_EVIDENCE = {"alone": 2.6, "repeated": 4.0, "among errors": 7.0}
"""Nats by which a column must predict a kind of far row. The first is reached by chance in 2% of trials."""
MEASURED_COST = 0.5
"""Further nats for a measured column, which is less often a treatment than a column of levels is."""
LEAST_ODDS_RATIO = 1.5
"""Errors are noticed a little more often in some rows than in others, so less than this means nothing."""
CONFINED_ODDS = 10.0
"""Among errors, a kind with a greater odds ratio is kept only where it is common."""
BEND_SCORE, BEND_REACH = 3.0, 3.0
"""Standard errors by which the sound rows must bend, and to how many times their range that is followed."""
SMALLEST_PART = 10
"""Fewer rows than this get no scale of their own, which one error among them could set."""
STEP_ROWS = 8
"""So many far rows at the end of a column with no gap in it, or a fifth of all rows, are a real step."""

# ---- The loss

POWERS = (2.7, 4.0, 6.0, 10.0, 18.0, 32.0, 60.0)
HUBER_WIDTHS, STUDENT_WIDTHS = (1.4, 0.8, 0.35), (0.65, 0.4)
ONE_SIDED_WIDTHS = (1.0, 0.45, 0.2, 0.08, 0.03)
"""Candidates in order of their distance from squared loss. Widths are in standard deviations."""
CLEAR_GAIN = {"light": 6.0, "heavy": 2.5, "heavy, beside errors": 0.0, "skewed": 3.5}
"""Nats by which each kind must beat squared loss. Gaussian noise gives so many in 3% of small tables."""
OVERSTATEMENT = 1.3
"""Left-out residuals overlap, so their log-likelihood overstates the case by about this factor."""
SLACK = 3.0
"""A loss may add this many noise variances to the summed left-out squared error, which is within chance."""

# ---- Noise that varies

FAMILY_HEAD_START = {"squared": 0.0, "poisson": 1.5, "gamma": 1.5, "tweedie": 0.0, "bernoulli": 1.5}
"""Nats by which a family with nothing to choose leads. Where the mean hardly varies, any will do."""
FAMILY_CONTENDS = 10.0
"""Nats that a family may gain when it is judged by its own fit instead of the pilot's."""
FAMILY_SLACK = 1.5
"""A family's squared error may be this many times the variance of y. Beyond that it is refused."""
OUTSIDE_SHARE = 0.1
"""With more of y than this outside a family's range, y is no count, amount or share with a few errors."""
LEAST_MISS = {"outcomes": 1.5, "counts": 3.0}
"""Smaller misses, measured from the median residual, are what whole numbers do."""
MOST_REPEATS = 1000.0
"""Whole weights that differ by more may be precisions, such as 10⁶/x², so they too excuse a light row."""
SCALE_EVIDENCE, SCALE_SHARE = 3.5, 0.02
"""Nats by which a scale must beat one size, in all and for each row. Less gains under 15% in variance."""
COEFFICIENT_EVIDENCE = 0.25
"""And for each coefficient, since a crowded fit can make any few rows look quiet."""
DECADES_GAIN, DECADES_SLACK = 1.0, 12.0
"""Noise that gains so many nats a row spans decades. A few rows are then all of the squared error, so that
chance allows this much more of it than SLACK, and only weighting can fit the rest."""
LOCAL_HARM = 0.1
"""Weighting may add this share to a kernel's left-out squared error, or lose it of y's deviations."""
SCALE_DOUBT = 1.5
"""Nats that are given to a steeper scale while it is only being tried. The refit's evidence decides."""
SHARED_NOISE = 5.0
"""Rows that share their noise overstate the evidence for a scale about so many times."""
FEW_FOR_SCALE = 60
"""On fewer rows, a plain fit's own error hides the quiet rows, so skewed fitted values are sign enough."""
SCALE_ROUNDS = 6
"""Each round uncovers about another decade of quiet rows. Most scales settle in two."""
WIDEST_RATIO = 1e4
"""Of the noisiest row's size to the quietest one's."""
