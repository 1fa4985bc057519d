"""Prints the overrides for one training process on a CPU."""

from verl_puer.verl_cpu import OVERRIDES, ray_resources

for key, value in (OVERRIDES | ray_resources(1)).items():
    print(f"{key}={value}")
