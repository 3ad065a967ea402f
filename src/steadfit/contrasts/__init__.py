"""Questions asked of a linear fit: tests of terms, means, comparisons and totals. None changes the fit."""
