"""A real Dask cluster on loopback gives what one process gives."""

import distributed
import numpy as np
import probe
import psutil
import pytest
import shapely

import tussock
from tussock.engine.vectors import read_layer
from tussock.errors import DeviceError
from tussock.jobs.feedback import Feedback


class KillsAWorker(Feedback):
    def __init__(self, process_id):
        self.victim = psutil.Process(process_id)
        self.has_killed = False

    def progress(self, fraction, stage):
        if fraction > 0.15 and not self.has_killed:
            self.victim.kill()
            self.has_killed = True


def test_the_result_is_the_same_also_when_a_worker_is_killed(tmp_path):
    discs = [(x, y, 12) for x in range(20, 900, 90) for y in range(20, 900, 170)] + [
        (500, 500, 200)
    ]
    raster = probe.write_discs(tmp_path / "ortho.tif", discs, (900, 900))
    options = {"model": probe.write_probe(tmp_path / "m.onnx", tile=64)}
    tussock.segment(raster, output=tmp_path / "alone.gpkg", **options)
    expected = read_layer(str(tmp_path / "alone.gpkg"), "objects")

    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        killer = KillsAWorker(cluster.workers[0].pid)
        for name, feedback in [("calm", None), ("killed", killer)]:
            output, address = tmp_path / f"{name}.gpkg", cluster.scheduler_address
            tussock.segment(raster, output=output, scheduler=address, feedback=feedback, **options)
            objects = read_layer(str(output), "objects")
            np.testing.assert_equal(objects.fields, expected.fields)
            assert shapely.equals_exact(objects.geometries, expected.geometries).all()
    assert killer.has_killed


def test_a_bad_address_is_explained(tmp_path):
    with pytest.raises(DeviceError, match="Check the address"):
        tussock.segment(
            probe.write_discs(tmp_path / "ortho.tif"),
            model=probe.write_probe(tmp_path / "m.onnx"),
            output=tmp_path / "out.gpkg",
            scheduler="nonsense://127.0.0.1",
        )
