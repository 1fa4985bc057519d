"""The core types: tables, links between them, and pairs of their rows."""
