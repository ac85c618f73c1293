"""A script that installs one conda-forge package: `install.py SPEC PREFIX DOWNLOADS SECONDS`.

It is a process of its own because py-rattler's threads can crash an interpreter that is exiting.
"""

import asyncio
import os
import sys
from pathlib import Path


async def install(spec: str, prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"progress: downloading {len(records)} packages, {megabytes:.0f} MB", flush=True)
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    spec, prefix, downloads, seconds = sys.argv[1:]
    try:
        asyncio.run(asyncio.wait_for(install(spec, Path(prefix), Path(downloads)), float(seconds)))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        os._exit(1)
    os._exit(0)
