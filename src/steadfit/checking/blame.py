"""Which cells of a row are wrong, and how.

A cell's evidence is ln p(value | wrong, rest of row) − ln p(value | sound, rest of row). One wrong cell gives
evidence against the others that it predicts, so rivals j and k are compared by the exact ratio

    p(row | j is wrong) / p(row | k is wrong) = [e(xⱼ) / p(xⱼ | rest but k)] / [e(xₖ) / p(xₖ | rest but j)],

where e is the density of a wrong cell. The winner is hidden, and the row is judged again.

That ratio assumes one wrong cell. With two, hiding either leaves the row odd, and a sound cell can win. So a
row with three or more blamed cells is judged again from its most extreme one, and the shorter list is kept.
"""

from collections.abc import Mapping

import numpy as np

from steadfit.arrays import TINY, Floats, Indices, Mask
from steadfit.checking.cells import Block
from steadfit.checking.conditional import Conditional
from steadfit.checking.slips import SHIFTS

RIVALS, MOST_IN_A_ROW = 3, 12
# A cell within so many scales of its prediction gives no evidence worth computing.
NEAR = 1.75
# How much rarer it is to swap two given cells than to spoil one.
SWAP_SHARE = 0.02
# Beyond so many of its column's standard deviations, a cell is odd whatever its row holds.
FAR = 4.0
# In `reviewed`, a cell within FITS scales of its prediction is a witness: if mending the blamed cell lowers
# the witnesses' log-likelihood by more than LOSS_BY_CHANCE, the excess comes off the evidence.
FITS, LOSS_BY_CHANCE = 3.0, 2.0

Models = Mapping[int, Conditional]
BLAMED = np.dtype(
    [
        ("row", np.intp),
        ("column", np.intp),
        ("evidence", float),
        ("rival", np.intp),
        ("lead", float),
        ("swapped", bool),
        ("shifted", bool),
        ("code", bool),
    ]
)
"""`lead` is the log odds that the cell is the wrong one, and not its strongest `rival` (−1 for none).
`shifted` says that a slipped decimal point is the likeliest cause."""


def doubted_rows(models: Models, block: Block, least: float) -> Mask:
    """Those in which `blame` has work to do."""
    wrong, sound = _log_densities(models, block)
    return np.asarray((wrong - sound).max(axis=1) > least)


def blame(models: Models, block: Block, least: float) -> np.ndarray:
    """The cells whose evidence is above `least`, as `BLAMED` records."""
    return _confirmed(models, block, _rounds(models, block, least), least)


def reconsidered(models: Models, block: Block, found: np.ndarray, least: float) -> np.ndarray:
    """What `blame` has `found`, but with fewer cells in the rows where another start gives fewer."""
    counts = np.bincount(found["row"], minlength=len(block.places))
    rows, places = np.unique(found["row"], return_index=True)
    rows, first = rows[counts[rows] > 2], found["column"][places][counts[rows] > 2]
    extreme = _extreme_cells(models, block, rows, least)
    # Where the extreme cell was blamed first, starting from it would change nothing.
    extreme = extreme[extreme["column"] != first[rows.searchsorted(extreme["row"])]]
    other = _starting_from(models, block, extreme, least)
    other_counts = np.bincount(other["row"], minlength=len(counts))
    shorter = (other_counts > 0) & (other_counts < counts)
    return np.concatenate([found[~shorter[found["row"]]], other[shorter[other["row"]]]])


def _extreme_cells(models: Models, block: Block, rows: Indices, least: float) -> np.ndarray:
    """In each of these rows, the doubted cell that lies furthest out in its column, if that is `FAR`."""
    some = block.take(rows)
    evidence, sizes = np.subtract(*_log_densities(models, some)), np.zeros(some.numbers.shape)
    for column, model in models.items():
        z = model.margin.standardised(some.numbers[:, column])
        sizes[:, column] = np.where(evidence[:, column] > least, np.abs(z), 0)
    found = np.zeros(len(rows), BLAMED)
    found["row"], found["column"], found["rival"], found["lead"] = rows, sizes.argmax(axis=1), -1, np.inf
    found["evidence"] = evidence[np.arange(len(rows)), found["column"]]
    return found[sizes.max(axis=1) > FAR]


def _starting_from(models: Models, block: Block, first: np.ndarray, least: float) -> np.ndarray:
    """The blamed cells of some rows, when the cells in `first` are blamed before any other."""
    rest = block.take(first["row"])
    rest.numbers[np.arange(len(first)), first["column"]] = np.nan
    rounds = _rounds(models, rest, least)
    for records in rounds:
        records["row"] = first["row"][records["row"]]
    return _confirmed(models, block, [first, *rounds], least)


def _rounds(models: Models, block: Block, least: float) -> list[np.ndarray]:
    """Blames and hides the worst cell of each row, until no row is in doubt."""
    wrong, sound = _log_densities(models, block)
    found, rows = [np.zeros(0, BLAMED)], np.arange(len(wrong))
    depends = np.eye(wrong.shape[1], dtype=bool)
    for column, model in models.items():
        depends[model.predictors.columns, column] = True
    for _ in range(MOST_IN_A_ROW):
        doubted = np.flatnonzero((wrong - sound).max(axis=1) > least)
        if not len(doubted):
            break
        block, rows, wrong, sound = block.take(doubted), rows[doubted], wrong[doubted], sound[doubted]
        worst = _worst_cells(models, block, wrong, sound, depends)
        stale = np.zeros(wrong.shape, bool)
        for records in worst:
            block.numbers[records["row"], records["column"]] = np.nan
            stale[records["row"]] |= depends[records["column"]]
            records["row"] = rows[records["row"]]
        found += worst
        wrong, sound = np.where(stale, _log_densities(models, block, stale), (wrong, sound))
    return found


def _confirmed(models: Models, block: Block, rounds: list[np.ndarray], least: float) -> np.ndarray:
    """The blamed cells that stay doubtful once the row's other blamed cells are hidden.

    Two wrong cells can get a sound third one blamed first.
    """
    found = np.concatenate(rounds)
    hidden, kept = np.zeros(block.numbers.shape, bool), np.ones(len(found), bool)
    hidden[found["row"], found["column"]] = True
    last = np.zeros(len(hidden), np.intp)
    np.maximum.at(last, found["row"], np.arange(len(found)))
    for at in np.split(np.arange(len(found)), np.cumsum([len(each) for each in rounds])):
        at = at[(last[found["row"][at]] > at) & ~found["swapped"][at]]
        rows, columns, some = found["row"][at], found["column"][at], block.take(found["row"][at])
        wanted = columns[:, None] == np.arange(block.numbers.shape[1])
        some.numbers[hidden[rows] & ~wanted] = np.nan
        found["evidence"][at] = np.subtract(*_log_densities(models, some, wanted))[wanted]
        hidden[rows, columns] = kept[at] = found["evidence"][at] > least
    return found[kept]


def reviewed(models: Models, block: Block, found: np.ndarray) -> np.ndarray:
    """Marks the shifted points, and discounts a cell if its expected value would spoil the rest of its row.

    That happens where the column's own model has the wrong form, as for one factor of a known product.
    """
    written, hidden = block.take(found["row"]), np.zeros(block.numbers.shape, bool)
    hidden[found["row"], found["column"]] = True
    written.numbers[hidden[found["row"]] & (found["column"][:, None] != np.arange(len(hidden.T)))] = np.nan
    mended, losses = written._replace(numbers=written.numbers.copy()), np.zeros(len(found))
    for column in np.unique(found["column"]).tolist():
        at, model = np.flatnonzero(found["column"] == column), models[column]
        mean, scale = model.predict(written.take(at))
        ways = model.error_densities(x := written.numbers[at, column], mean, scale)
        found["shifted"][at] = ways[: len(SHIFTS)].sum(axis=0) > ways.sum(axis=0) / 2
        # A cell that is far in its own column stays, and so gets no discount.
        near = np.abs(model.margin.standardised(x)) < FAR
        mended.numbers[at, column] = np.where(near, model.transform.inverse(mean), x)
    for column, model in models.items():
        x = written.numbers[:, column]
        at = np.flatnonzero(np.isin(found["column"], model.predictors.columns) & model.margin.modelled(x))
        if len(at):
            before, after = model.predict(written.take(at)), model.predict(mended.take(at))
            loss = np.log(model.density(x[at], *before) + TINY) - np.log(model.density(x[at], *after) + TINY)
            fits = np.abs(model.transform(x[at]) - before[0]) < FITS * before[1]
            losses[at] += np.where(fits, loss, loss.clip(max=0))
    found["evidence"] -= np.where(found["swapped"], 0, (losses - LOSS_BY_CHANCE).clip(min=0))
    return found


def _worst_cells(
    models: Models, block: Block, wrong: Floats, sound: Floats, depends: Mask
) -> list[np.ndarray]:
    """One cell of each row; then the partners of those that were swapped."""
    evidence, each = wrong - sound, np.arange(len(wrong))
    top = np.argsort(-evidence, axis=1)[:, :RIVALS]
    own = np.take_along_axis(evidence, top, axis=1).clip(min=0)
    # given[r, a, b] is the evidence against candidate a while b is hidden.
    given = np.repeat(own[:, :, None], top.shape[1], axis=2)
    rivals = (own[:, :, None] > 0) & (own[:, None] > 0) & (top[:, :, None] != top[:, None])
    rivals &= (depends | depends.T)[top[:, :, None], top[:, None]]
    r, a, b = np.nonzero(rivals)
    given[r, a, b] = wrong[r, top[r, a]] - _log_density(models, block, r, top[r, a], top[r, b])
    leads = np.where(rivals, given - given.transpose(0, 2, 1), np.inf)
    best = np.where(own > 0, np.minimum(leads.min(axis=2), 1e3 + own), -np.inf).argmax(axis=1)
    second = leads[each, best].argmin(axis=1)
    found = np.zeros(len(each), BLAMED)
    found["row"], found["column"], found["evidence"] = each, top[each, best], own[each, best]
    found["rival"] = np.where(rivals[each, best, second], top[each, second], -1)
    # If the cell stays far off without its rival, then it is wrong whatever the rival is.
    found["lead"] = np.maximum(leads[each, best, second], given[each, best, second] - 5)
    return [found, _swaps(models, block, found, wrong, evidence)]


def _swaps(models: Models, block: Block, found: np.ndarray, wrong: Floats, evidence: Floats) -> np.ndarray:
    """Marks the cells that fit better in each other's place than one of them does as an error."""
    # The partner is the oddest other cell, of those for which both values would suit their new columns.
    odd = evidence.clip(min=0)
    for column, model in models.items():  # The blamed cell can hide its partner, by widening that one's s.
        odd[:, column] += (np.abs(model.margin.standardised(block.numbers[:, column])) > FAR) * 5
    rows, partner = np.nonzero(odd)
    pair = np.array([found["column"][rows], partner])
    values, suits = block.numbers[rows, pair[::-1]], np.zeros(pair.shape, bool)
    for column in np.unique(pair).tolist():
        suits[pair == column] = np.abs(models[column].margin.standardised(values[pair == column])) < FAR
    odd[rows, partner] *= suits.all(axis=0) * (pair[0] != partner)
    r = np.flatnonzero(odd.any(axis=1))
    j, k, pairs = found["column"][r], odd[r].argmax(axis=1), np.arange(len(r))
    swapped = block.take(r)
    swapped.numbers[pairs, j], swapped.numbers[pairs, k] = block.numbers[r, k], block.numbers[r, j]
    both = _log_density(models, swapped, pairs, j, j) + _log_density(models, swapped, pairs, k, j)
    also_wrong = np.where(np.isfinite(wrong[r, k]), wrong[r, k], wrong[r, j]) - 4
    one = wrong[r, j] + np.logaddexp(_log_density(models, block, r, k, j), also_wrong)
    gains = both + np.log(SWAP_SHARE) - one
    r, k, gains = r[gains > 0], k[gains > 0], gains[gains > 0]
    found["evidence"][r] += gains
    found["swapped"][r], found["rival"][r], found["lead"][r] = True, k, np.inf
    partners = found[r]
    partners["column"], partners["rival"] = k, found["column"][r]
    return partners


def _log_density(models: Models, block: Block, rows: Indices, columns: Indices, hidden: Indices) -> Floats:
    """Of one cell in each of these rows, as a sound one, while another cell is hidden."""
    found = np.zeros(len(rows))
    for column in np.unique(columns).tolist():
        at = np.flatnonzero(columns == column)
        some = block.take(rows[at])
        x = some.numbers[:, column].copy()
        some.numbers[np.arange(len(at)), hidden[at]] = np.nan
        found[at] = np.log(models[column].density(x, *models[column].predict(some)) + TINY)
    return found


def _log_densities(models: Models, block: Block, wanted: Mask | None = None) -> tuple[Floats, Floats]:
    """Of the wanted cells (by default all), as wrong ones and as sound ones."""
    wanted = np.ones(block.numbers.shape, bool) if wanted is None else wanted
    wrong, sound = np.full(wanted.shape, -np.inf, order="F"), np.zeros(wanted.shape, order="F")
    for column in models.keys() & np.flatnonzero(wanted.any(axis=0)).tolist():
        model = models[column]
        rows = np.flatnonzero(wanted[:, column] & model.margin.judged(block.numbers[:, column]))
        if not len(rows):
            continue
        # Taking rows out copies every column, so most of a block is predicted where it lies.
        mean, scale = (
            np.array(model.predict(block))[:, rows]
            if 2 * len(rows) > len(wanted)
            else model.predict(block.take(rows))
        )
        x = block.numbers[rows, column]
        far = np.abs(model.transform(x) - mean) > NEAR * scale
        cells = rows[far], column
        wrong[cells], sound[cells] = model.log_densities(x[far], mean[far], scale[far])
    return wrong, sound
