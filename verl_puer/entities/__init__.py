"""From matches to the entities that they form."""
