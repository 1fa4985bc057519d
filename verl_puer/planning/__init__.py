"""Before a long run: a dry run that counts its cost, and a trial of the node."""
