"""The scale and approximate footprint of an image that has no georeferencing."""

import functools

import pyproj
from rasterio.transform import Affine

from ...errors import InputError
from ...jobs.feedback import Feedback
from ...jobs.imagery import TAKEOFF, ImageryRequest
from ..ground import Ground
from .camera import Camera
from .placement import PIXEL_GRID, Placement

# At this tilt, areas at the top and bottom of a wide-angle frame are off by about a tenth.
MAX_TILT = 3


def image_placement(
    camera: Camera, name: str, request: ImageryRequest, feedback: Feedback
) -> Placement:
    if camera.tilt is not None and camera.tilt > MAX_TILT:
        raise InputError(
            f"{name} is oblique: the camera pointed {camera.tilt:.0f}° away from straight down, so "
            f"its scale changes across the picture. Use photos within {MAX_TILT}° of straight "
            "down, or an orthomosaic made from them."
        )
    from_drone = camera.number("RelativeAltitude") is not None
    gsd = request.gsd
    if gsd is None and (from_drone or request.height):
        height = _height(camera, name, request)
        gsd = height * _frame_width_per_height(camera, name, request, feedback) / camera.width
        if camera.tilt is None:
            feedback.warning("Photos that record no tilt are taken to look straight down.")
        feedback.info(f"{name}: {gsd * 100:.2f} cm per pixel from {height:g} m above the ground.")
    is_photo = from_drone or request.height is not None
    if not (is_photo and gsd and camera.position):
        return Placement(PIXEL_GRID, Ground(None, gsd), is_photo)
    if camera.heading is None:
        feedback.warning("Photos that record no heading are placed with north at the top.")
    elif camera.was_saved_again:
        feedback.warning(
            f"{name} was saved again after the flight. If it was turned, as photo viewers do, its "
            "footprint faces the wrong way; counts and areas are not affected."
        )
    return _footprint(camera, *camera.position, gsd)


def _height(camera: Camera, name: str, request: ImageryRequest) -> float:
    recorded = camera.number("RelativeAltitude")
    if request.height is None:
        raise InputError(
            f"{name} is a raw drone photo, taken {recorded:g} m above the take-off point. Its "
            "scale depends on the height above the ground that it shows: ground 10 m higher on a "
            "40 m flight inflates areas by 78%. Give --height METRES, or --height takeoff if the "
            "ground is level with the take-off point (in QGIS, 'Height of raw photos')."
        )
    if request.height != TAKEOFF:
        return float(request.height)
    if recorded is None or recorded <= 0:
        raise InputError(f"{name} records no height above take-off. Give --height in metres.")
    return recorded


def _frame_width_per_height(
    camera: Camera, name: str, request: ImageryRequest, feedback: Feedback
) -> float:
    focal = request.focal_length or camera.number("FocalLength")
    if not focal:
        raise InputError(
            f"{name} records no focal length. Give --focal-length and --sensor-width in "
            "millimetres, or the ground size of a pixel with --gsd."
        )
    if camera.has_lost_its_sides:
        raise InputError(
            f"{name} was cropped or turned: {camera.alteration}. Use the original photo, or give "
            "the ground size of a pixel with --gsd."
        )
    if request.sensor_width:
        if camera.alteration:
            feedback.warning("--sensor-width holds only for photos that were not cropped.")
        return request.sensor_width / focal
    if camera.alteration:
        # A crop and a reduction to the same size carry the same tags.
        whole = camera.sensor_width(camera.number("PixelXDimension") or camera.width)
        hint = f" (the tags suggest {whole:.3g})" if whole else ""
        raise InputError(
            f"{name} may have been cropped or resized: {camera.alteration}. Use the original "
            "photo, or give the ground size of a pixel with --gsd. If it still shows the full "
            f"width of the frame, --sensor-width in millimetres{hint} will do."
        )
    if sensor := camera.sensor_width(camera.width):
        return sensor / focal
    if sensor := camera.rough_sensor_width:
        feedback.warning(
            "The sensor's width is estimated from the 35 mm equivalent focal length, so lengths "
            "can be off by about 5% and areas by 10%. Give --sensor-width to avoid that."
        )
        return sensor / focal
    raise InputError(
        f"{name} does not record the width of the camera's sensor. Give --sensor-width in "
        "millimetres, from the camera's specifications."
    )


def in_units_of(first: Placement, placement: Placement) -> Placement:
    """Photos without a position go into one layer, which has a single scale."""
    own, shared = placement.ground.metres_per_unit, first.ground.metres_per_unit
    if not (placement.is_photo and own and shared):
        return placement
    return Placement(Affine.scale(own / shared) @ placement.transform, first.ground, is_photo=True)


@functools.cache
def _utm(code: int) -> tuple[Ground, pyproj.Transformer]:
    return Ground(pyproj.CRS(code)), pyproj.Transformer.from_crs(4326, code, always_xy=True)


def _footprint(camera: Camera, longitude: float, latitude: float, gsd: float) -> Placement:
    ground, to_utm = _utm((32601 if latitude >= 0 else 32701) + int(longitude + 180) // 6 % 60)
    x, y = to_utm.transform(longitude, latitude)
    # Stepping along the ellipsoid takes in both the grid's scale and its angle to true north.
    ellipsoid, heading = pyproj.Geod(ellps="WGS84"), camera.heading or 0
    right, down = (
        to_utm.transform(*ellipsoid.fwd(longitude, latitude, heading + turn, 1)[:2])
        for turn in (90, 180)
    )
    from_metres = Affine(right[0] - x, down[0] - x, x, right[1] - y, down[1] - y, y)
    from_centre = Affine.translation(-camera.width / 2, -camera.height / 2)
    return Placement(from_metres @ Affine.scale(gsd) @ from_centre, ground, is_photo=True)
