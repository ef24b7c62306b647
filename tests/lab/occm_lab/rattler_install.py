"""Stands in for `micromamba create`. Runs in a throwaway environment that has py-rattler.

python rattler_install.py PREFIX CACHE SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def create(prefix: Path, cache: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # A thread of rattler's may still call into Python, which crashes an orderly shutdown.
    os._exit(0)
