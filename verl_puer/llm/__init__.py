"""The roles played by language models, and the launchers of their trainers."""
