"""The one path from candidates to probabilities and matches."""
