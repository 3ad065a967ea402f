"""From checked settings and rows to solved coefficients, for any design."""
