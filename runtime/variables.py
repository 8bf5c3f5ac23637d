"""The environment variables of a child process, cleared of what QGIS set for itself."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

# These would send pip's packages somewhere else.
_REDIRECTS = {"PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_REQUIRE_VIRTUALENV", "PYTHONEXECUTABLE"}
# These would make another Python load QGIS's modules, libraries or proj.db.
_LEAKS = (
    "PYTHON",
    "PROJ_",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "GEOTIFF_CSV",
    "QT_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "DYLD_",
    "VIRTUAL_ENV",
    "__PYVENV_LAUNCHER__",
)
_CERTIFICATES = {"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}
_SYSTEM_PREFIXES = {Path("/"), Path("/usr"), Path("/usr/local")}


def _inside_qgis(value: str) -> bool:
    named = (sys.prefix, os.environ.get("OSGEO4W_ROOT"), os.environ.get("QGIS_PREFIX_PATH"))
    roots = {Path(name) for name in named if name}
    roots |= {bundle for root in roots for bundle in root.parents if bundle.suffix == ".app"}
    return any(Path(value).is_relative_to(root) for root in roots - _SYSTEM_PREFIXES)


def host_variables(proxies: Mapping[str, str]) -> dict[str, str]:
    """For the Python that QGIS itself uses, which needs most of its settings."""
    kept = {
        name: value
        for name, value in os.environ.items()
        # QGIS's own certificate bundle would hide a company's authority.
        if name not in _REDIRECTS and not (name in _CERTIFICATES and _inside_qgis(value))
    }
    return {**kept, **proxies, "PYTHONUTF8": "1"}


def isolated_variables(python: Path, proxies: Mapping[str, str]) -> dict[str, str]:
    """For any other Python."""
    kept = {
        name: value
        for name, value in host_variables(proxies).items()
        if not name.startswith(_LEAKS)
    }
    own = [python.parent, python.parent / "Library/bin"]  # The second holds DLLs on Windows.
    others = [one for one in kept.get("PATH", "").split(os.pathsep) if not _inside_qgis(one)]
    path = os.pathsep.join([*map(str, own), *filter(None, others)])
    return {**kept, "PATH": path, "PYTHONUTF8": "1"}
