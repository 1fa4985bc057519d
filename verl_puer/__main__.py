"""Runs `puer` as `python -m verl_puer`."""

from verl_puer.cli import main

main()
