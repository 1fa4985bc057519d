"""Rules in SQL: those that the user sets, and those that are learned from a run."""
