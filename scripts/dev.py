#!/usr/bin/env python3
"""Run, test and package Tussock on a machine that has only Python 3.10 or later, with pip."""

import argparse
import os
import sys
from pathlib import Path

from devtools import checks, demo, environments, pins, plugin_zip

from tussock.errors import TussockError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="Segment a raster through qgis_process.").add_argument(
        "raster", nargs="?", type=Path, help="By default a practice scene is drawn."
    )
    commands.add_parser("test", help="Run every check, or only pytest with the given arguments.")
    commands.add_parser("package", help="Write the plugin zip to dist/.")
    commands.add_parser("exec", help="Run a command with tussock, qgis and qgis_process at hand.")
    commands.add_parser("pins", help="Compile requirements/ from pyproject.toml.")
    # What follows `test` or `exec` belongs to another program, --help included.
    passes_on = sys.argv[1:2] in (["test"], ["exec"])
    arguments, rest = parser.parse_args(sys.argv[1:2] if passes_on else None), sys.argv[2:]

    if arguments.command == "package":
        archive = plugin_zip.build()
        print(f"{archive} ({archive.stat().st_size / 1e6:.1f} MB)")
        return 0
    if arguments.command == "exec" and not rest:
        parser.error("exec needs a command")
    if arguments.command == "demo" and arguments.raster and not arguments.raster.exists():
        parser.error(f"{arguments.raster} does not exist")
    environments.activate()
    if arguments.command == "exec":
        os.execvp(rest[0], rest)
    if arguments.command == "demo":
        return demo.run(arguments.raster)
    return checks.run(rest) if arguments.command == "test" else pins.compile_all()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (TussockError, OSError) as error:
        sys.exit(f"Error: {error}")
