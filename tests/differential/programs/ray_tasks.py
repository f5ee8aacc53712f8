"""Run tasks on the GPUs of the Ray node at the address that is given."""

import sys

import ray

ray.init(address=f"{sys.argv[1]}:6379", _node_ip_address=sys.argv[1], logging_level="error")


@ray.remote(num_gpus=1)
def square(number: int) -> int:
    return number * number


print(ray.cluster_resources()["GPU"], "GPUs:", ray.get([square.remote(n) for n in (2, 3)]))
