"""The model card: what the engine must know to run a network, and what its user should."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

CARD_KEY = "tussock.card"
CARD_VERSION = 2
"""Version 1 lacks `int8_method` and `int8_with_bf16`, whose defaults are what it meant."""

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Layout = Literal["classes", "cores", "instances"]
"""What the graph gives for a batch of N tiles, with K classes and M mask prototypes.

classes    [N, K, H, W] probabilities. Objects of one class that touch are one object.
cores      [N, K + 1, H, W]: the same, then a map that rises from each outline to 1 in the middle.
instances  [N, 4 + K + M, anchors] (centre x, centre y, width, height, scores, coefficients)
           and [N, M, H/4, W/4] prototypes.

Maps may be smaller than the tile by a whole factor; the engine enlarges them bilinearly.
"""
Method = Literal["nearest", "balanced"]
"""How int8 rounds weights; "nearest" also leaves out all but the dense convolutions."""


class Card(BaseModel):
    """The graph's input is float32 [N, 3, H, W]: red, green and blue from 0 to 1."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = CARD_VERSION
    name: str = ""
    description: str = ""
    network: str
    switches: dict[str, bool | int | str] = {}
    layout: Layout
    classes: tuple[str, ...] = Field(min_length=1, max_length=255)

    bands: tuple[str, ...] = ("red", "green", "blue")
    value_range: tuple[float, float] | None = None
    """The raster values that training took as black and white, if its imagery was not 8-bit."""
    resolution_m: Positive | None = None
    """Ground size of a working pixel; None if the training images had no scale."""
    pixel_step: Positive = 1.0
    """Image pixels per working pixel, used when the model or the image has no scale."""
    tile: int = Field(ge=16, le=4096)
    overlap: int = Field(ge=0)

    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    min_score: Share = 0.0
    min_pixels: int = Field(default=3, ge=1)
    core_share: Share = 0.5
    """Objects are parted where the core map falls below this share of its nearby peak."""

    precisions: tuple[str, ...] = ()
    """Reduced precisions that export showed to give the same objects as fp32."""
    precision_checks: dict[str, dict[str, Any]] = {}
    int8_ranges: dict[str, tuple[float, float]] = {}
    """The lowest and highest value of each tensor that int8 rounds."""
    int8_method: Method = "nearest"
    int8_with_bf16: bool = True
    """Whether the layers that int8 leaves were checked in bf16, or only in fp32."""
    trained_on: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    licence: str = ""
    credit: str = ""

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if 2 * self.overlap > self.tile:
            raise ValueError("the overlap must be at most half the tile")
        return self
