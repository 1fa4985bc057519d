"""The run folder: its stages, its formats and its answers."""
