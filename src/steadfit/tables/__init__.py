"""Reading tables from files. Start at `TableFiles`, in `pieces`."""
