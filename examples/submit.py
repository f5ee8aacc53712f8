"""Submits train.py through submitit, which writes the job script. Run it from this folder:

python submit.py --nodes 2 --gpus-per-node 4
"""

import argparse

import submitit


def task() -> None:
    # Imported here, so that submitting does not wait for PyTorch.
    import train

    # The list of GPUs stays whole, as train.py selects entry LOCAL_RANK of it.
    submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
    train.main()


def main() -> None:
    parser = argparse.ArgumentParser(description="Submit train.py and print its output.")
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--gpus-per-node", type=int, default=4, help="0 for a CPU rank per node")
    arguments = parser.parse_args()

    executor = submitit.AutoExecutor(folder="submitit-logs", cluster="slurm")
    executor.update_parameters(
        nodes=arguments.nodes,
        tasks_per_node=max(arguments.gpus_per_node, 1),
        gpus_per_node=arguments.gpus_per_node or None,
        timeout_min=10,
        slurm_additional_parameters={"ddp": "on"},
    )
    job = executor.submit(task)
    job.results()
    print(job.stdout())


if __name__ == "__main__":
    main()
