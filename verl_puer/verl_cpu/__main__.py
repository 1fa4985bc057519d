"""Prints the overrides for training on a CPU, in as many processes as the argument says, or in one."""

import sys

from verl_puer.verl_cpu import FULL_PRECISION, REQUIRED, ray_resources

ranks = int(sys.argv[1]) if sys.argv[1:] else 1
for key, value in (REQUIRED | FULL_PRECISION | ray_resources(ranks)).items():
    print(f"{key}={value}")
