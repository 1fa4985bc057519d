"""What is computed from records: their terms, and named comparisons of pairs."""
