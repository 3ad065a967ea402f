"""Whether two methods of measurement agree."""
