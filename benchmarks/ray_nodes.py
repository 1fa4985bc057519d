"""Times `puer` with its arguments on one core, on threads, and on two Ray nodes of one CPU each on this machine.

usage: python benchmarks/ray_nodes.py match|dedupe|resolve ARGUMENT ...

Ray's nodes listen on loopback.
"""

import os
import sys
import tempfile

from timing import PUER, cost_of

from verl_puer.plugin.local_ray import ray_environment


def seconds(setting):
    with tempfile.TemporaryDirectory() as out:
        return f"{cost_of(*PUER, *sys.argv[1:], '--out', out, setting).seconds:.1f} s"


if __name__ == "__main__":
    print("One core:", seconds("cores=1"), "\nTwo threads:", seconds("cores=2"), flush=True)
    with ray_environment() as environment:
        os.environ.update(environment)
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "object_store_memory": 2_000_000_000}
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        try:
            cluster.add_node(**node)
            print("Two nodes:", seconds(f"ray.address={cluster.address}"))
        finally:
            cluster.shutdown()
