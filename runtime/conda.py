"""A script that fills a folder with conda-forge packages and prints how far it has come.

It runs in a process of its own, so that the installer's library is never loaded into QGIS.
"""

import argparse
import asyncio
import importlib
import os
import sys
from pathlib import Path
from typing import Any


def _progress_printer(rattler: Any) -> Any:
    class ProgressPrinter(rattler.InstallerReporter):
        done = 0

        def on_transaction_start(self, total_operations: int) -> None:
            self.total = total_operations

        def on_transaction_operation_complete(self, operation: int) -> None:
            self.done += 1
            os.write(sys.stdout.fileno(), f"{self.done / self.total}\n".encode())

    return ProgressPrinter()


async def _create(options: argparse.Namespace) -> None:
    rattler = importlib.import_module("rattler")
    client = rattler.Client.default_client()
    if not options.offline:
        records = await rattler.solve(
            ["conda-forge"],
            options.specs,
            gateway=rattler.Gateway(cache_dir=options.cache / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    if options.archives and not options.offline:
        download = importlib.import_module("rattler.package_streaming").download_to_path
        for record in records:
            await download(client, record.url, options.archives / record.file_name)
    if options.archives:
        files = [*options.archives.glob("*.conda"), *options.archives.glob("*.tar.bz2")]
        records = [await rattler.RepoDataRecord.from_package_archive(file) for file in files]
    await rattler.install(
        records,
        options.prefix,
        cache_dir=options.cache / "packages",
        client=client,
        show_progress=False,
        reporter=_progress_printer(rattler),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for folder in ("--installer", "--prefix", "--cache", "--archives"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("--offline", action="store_true")
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    sys.path[0] = str(arguments.installer)
    try:
        asyncio.run(_create(arguments))
    except Exception as error:  # noqa: BLE001 - the installer's errors share no base class
        sys.exit(f"{type(error).__name__}: {error}")
    # The installer's threads can crash an interpreter that is shutting down.
    os._exit(0)
