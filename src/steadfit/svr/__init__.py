"""Exact support vector regression: the model, its dual, SMO and the kernel cache."""
