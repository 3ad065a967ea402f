"""From input columns to the columns that are fitted: numbers, dates, levels and kernels."""
