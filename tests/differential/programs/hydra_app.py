"""A Hydra application that leaves a result in each run's folder."""

from pathlib import Path

import hydra
from omegaconf import DictConfig


@hydra.main(version_base=None)
def main(config: DictConfig) -> None:
    Path(config.results, f"rate-{config.rate}").write_text(f"{config.rate * 2}\n")


if __name__ == "__main__":
    main()
