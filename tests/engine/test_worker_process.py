"""The command as a process that can be cancelled, killed or left without disk."""

import json
import resource
import signal
import subprocess
import sys

import numpy as np
import probe
import pytest

from tussock.engine.vectors import read_layer

ALWAYS_JOURNAL = (
    "import tussock.engine.journal as j, tussock.cli.main as m;"
    "j.SECONDS_WORTH_KEEPING = 0; raise SystemExit(m.main())"
)


@pytest.fixture
def command(tmp_path):
    discs = [(x, y, 9) for x in range(15, 400, 37) for y in range(15, 400, 41)]
    values = np.tile(probe.paint(probe.disc_cover(discs, (400, 400))), (1, 10, 10))
    raster = probe.write_raster(tmp_path / "ortho.tif", values, tiled=True)
    model = probe.write_probe(tmp_path / "m.onnx", tile=32)
    job = ["segment", raster, "--model", model, "-o", tmp_path / "out" / "o.gpkg", "--overwrite"]
    return [sys.executable, "-c", ALWAYS_JOURNAL, "--events", *job]


def run_until(command, share, then, **options):
    """Return the events of a run that is interfered with once it has come this far."""
    events = []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    ) as worker:
        for line in worker.stdout:
            events.append(json.loads(line))
            if then and events[-1].get("fraction", -1) >= share:
                then(worker)
                then = None
    return events


def test_kills_lose_nothing_and_leave_nothing(command, tmp_path):
    output = tmp_path / "out" / "o.gpkg"
    run_until(command, 2, None)
    before, expected = output.read_bytes(), read_layer(str(output), "objects")

    for share, stop in [(0.2, lambda worker: worker.stdin.close()), (0.5, subprocess.Popen.kill)]:
        assert run_until(command, share, stop)[-1]["event"] != "result"
        assert output.read_bytes() == before

    events = run_until(command, 2, None)
    assert any("Resuming" in event.get("message", "") for event in events)
    np.testing.assert_equal(read_layer(str(output), "objects").fields, expected.fields)
    assert list(output.parent.iterdir()) == [output]


def test_a_full_disk_is_explained_and_leaves_no_result(command, tmp_path):
    def with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    last = run_until(command, 2, None, preexec_fn=with_little_room)[-1]
    assert last["event"] == "error"
    assert "disk has room" in last["message"]
    assert not list((tmp_path / "out").iterdir())
