"""The application that `puer review` serves."""
