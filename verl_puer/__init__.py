"""Entity resolution from two tables and a few known matches."""
