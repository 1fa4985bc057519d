"""Reading tables and pair lists, and turning records into text."""

from verl_puer.tables.table import Record, Table, View

__all__ = ["Record", "Table", "View"]
