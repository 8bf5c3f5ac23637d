"""The three ways to obtain Tussock: the plugin zip, a wheel and a git URL."""

import configparser
import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import probe
import pytest
from packaging.requirements import Requirement

import tussock
from tussock.jobs.places import PACKAGE_FOLDER
from tussock.runtime.pins import REQUIREMENTS, runtime_pins


def run(*command, folder):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "demo", "dist")
    return shutil.copytree(
        PACKAGE_FOLDER, tmp_path_factory.mktemp("clone") / "any name-2", ignore=litter
    )


@pytest.fixture(scope="module")
def plugin(checkout):
    run(sys.executable, "scripts/dev.py", "package", folder=checkout)
    with zipfile.ZipFile(checkout / f"dist/tussock-{tussock.__version__}.zip") as archive:
        yield archive


def test_the_zip_meets_the_plugin_repositorys_rules(plugin):
    names = plugin.namelist()
    assert {name.split("/")[0] for name in names} == {"tussock"}
    needed = ["LICENSE", "__init__.py", "models/tree-crowns.onnx", "requirements/worker.txt"]
    assert {f"tussock/{name}" for name in needed} <= set(names)
    assert not [name for name in names if "/." in name or "__pycache__" in name or "tests/" in name]
    metadata = configparser.ConfigParser()
    metadata.read_string(plugin.read("tussock/metadata.txt").decode())
    general = metadata["general"]
    for key in ("name", "description", "about", "author", "email", "tracker", "repository"):
        assert general[key]
    assert (general["qgisMinimumVersion"], general["qgisMaximumVersion"]) == ("3.40", "4.99")
    assert general["version"] == tussock.__version__
    assert f"tussock/{general['icon']}" in names


def wheel(checkout, folder):
    run(sys.executable, "-m", "build", "-wn", f"--outdir={folder}", checkout, folder=folder)
    return next(folder.glob("*.whl"))


def git_url(checkout, folder):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    shutil.copytree(checkout, folder / "repository", ignore=shutil.ignore_patterns("build"))
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *command, folder=folder / "repository")
    return f"git+{(folder / 'repository').as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_pip_installs_a_command_that_works_elsewhere(source, checkout, plugin, tmp_path):
    venv.create(tmp_path / "venv", system_site_packages=True, symlinks=True)
    pip = [tmp_path / "venv/bin/python", "-m", "pip", "install", "--no-index", "--no-compile"]
    run(*pip, "--no-build-isolation", source(checkout, tmp_path), folder=tmp_path)

    packages = next(tmp_path.glob("venv/lib/python3.*/site-packages"))
    shipped = [name for name in plugin.namelist() if Path(name).suffix not in (".md", "")]
    assert [name for name in shipped if not (packages / name).exists()] == []

    probe.write_discs(tmp_path / "discs.tif")
    probe.write_probe(tmp_path / "probe.onnx")
    command = [tmp_path / "venv/bin/tussock", "segment", "discs.tif", "--json", "--model"]
    figures = json.loads(run(*command, "probe.onnx", "-o", "discs.gpkg", folder=tmp_path))
    assert figures["count"] == len(probe.DISCS)


@pytest.mark.parametrize("training", [False, True])
def test_the_pins_satisfy_the_project(training):
    project = tomllib.loads((PACKAGE_FOLDER / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["training"] * training
    texts = [
        (REQUIREMENTS / f"{name}.txt").read_text() for name in runtime_pins(training, False).pip
    ]
    lines = [line for text in texts for line in text.splitlines() if not line.startswith("#")]
    pinned = {one.name: next(iter(one.specifier)).version for one in map(Requirement, lines)}
    for one in map(Requirement, wanted):
        if not one.name.startswith("torch"):  # That comes from conda-forge.
            assert one.name.lower() in pinned, f"Run dev.py pins for {one}"
            assert pinned[one.name.lower()] in one.specifier
