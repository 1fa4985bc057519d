"""Runs `puer` with its arguments on a Ray cluster of two nodes on loopback, and kills one in the middle of a task."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from verl_puer.plugin.local_ray import ray_environment


def tasks(node):
    """Return the names of the tasks that the node is running."""
    with suppress(psutil.Error):
        workers = psutil.Process(node.all_processes["raylet"][0].process.pid).children()
        return {"".join(worker.cmdline()[:1]) for worker in workers}
    return set()


def main(arguments):
    with ray_environment() as environment:
        os.environ.update(environment)
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "object_store_memory": 500_000_000}
        # So that the loss is noticed in seconds.
        health = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 1000,
            "health_check_failure_threshold": 5,
        }
        cluster = Cluster(
            initialize_head=True, head_node_args={**node, "include_dashboard": False, "_system_config": health}
        )
        try:
            second, seen = cluster.add_node(**node), set()
            run = subprocess.Popen([sys.executable, "-m", "verl_puer", *arguments, f"ray.address={cluster.address}"])
            while run.poll() is None and not all(task in " ".join(seen) for task in ("similarity", "log_odds")):
                seen |= tasks(second)
                time.sleep(0.002)
            if run.poll() is None:
                cluster.remove_node(second, allow_graceful=False)
                print("Killed a node that had run:", *seen)
            return run.wait()
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
