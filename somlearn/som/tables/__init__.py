"""`TableMap`: from a table of any columns to a map, its clusters and its page. Internal."""
