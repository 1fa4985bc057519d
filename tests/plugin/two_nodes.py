"""Trains a pickled job on a Ray cluster of two nodes on loopback, each with room for one FSDP rank."""

import json
import os
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil

from tests.plugin.runs import train_pickled
from verl_puer.plugin.local_ray import ray_environment


def watch(placement):
    """Note the raylet that each FSDP rank and reward worker runs under."""
    while True:
        for raylet in psutil.Process().children():
            for worker in psutil.process_iter(["ppid", "cmdline"]):
                title = " ".join(worker.info["cmdline"] or [])
                for kind in ("WorkerDict", "RewardLoopWorker"):
                    if worker.info["ppid"] == raylet.pid and title.startswith(f"ray::{kind}"):
                        placement[kind].add(raylet.pid)
        time.sleep(2)


def main(file):
    with ray_environment() as environment:
        os.environ.update(environment, RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0")
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 6, "num_gpus": 1, "object_store_memory": 200_000_000}
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        placement = {"WorkerDict": set(), "RewardLoopWorker": set()}
        try:
            cluster.add_node(**node)
            threading.Thread(target=watch, args=[placement], daemon=True).start()
            train_pickled(file, lambda job: replace(job, grpo=replace(job.grpo, ray_address=cluster.address)))
        finally:
            cluster.shutdown()
    file.with_name("nodes.json").write_text(json.dumps({kind: len(nodes) for kind, nodes in placement.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
