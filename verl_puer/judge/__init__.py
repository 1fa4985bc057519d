"""Who grades the doubtful pairs: a served model, or a file of its answers."""
