"""Curves of a stated form: formulas, starting values, fitting and intervals."""
