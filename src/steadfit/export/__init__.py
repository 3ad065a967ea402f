"""A linear model as SQL or as a spreadsheet formula."""
