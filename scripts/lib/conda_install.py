"""Make an environment from conda-forge on a machine that has no conda.

Usage: conda_install.py PREFIX DOWNLOADS NAME=VERSION[=BUILD]...

The file PREFIX/complete appears when every package is in place.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, MatchSpec, VirtualPackage, install, solve


async def create(prefix: Path, downloads: Path, specs: list[str]) -> None:
    # Without a CUDA driver in sight, the solver picks CPU builds throughout.
    system = [package.into_generic() for package in VirtualPackage.detect()]
    records = await solve(
        ["conda-forge"],
        [MatchSpec(spec, strict=False) for spec in specs],
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=[package for package in system if package.name.normalized != "__cuda"],
    )
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    (prefix / "complete").touch()


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # The thread of rattler's that woke us may still be inside the interpreter, and crashes if that
    # is shut down under it. Nothing can wait for that thread, so leave without a shutdown.
    os._exit(0)
