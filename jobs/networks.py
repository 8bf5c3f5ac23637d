"""The networks that can be trained. Standard library only, because QGIS lists them."""

from typing import NamedTuple


class Entry(NamedTuple):
    source: str
    """As "module:Class", within training.networks."""
    description: str


NETWORKS = {
    "sprig": Entry("sprig:Sprig", "Small and fast; splits touching objects"),
    "ghost-deeplab": Entry("ghost_deeplab:GhostDeepLab", "Light DeepLabV3+, published for shrubs"),
    "hpa-unet": Entry("hpa_unet:HpaUNet", "Attention U-Net, published for desert shrub crowns"),
    "vdp-unet": Entry("vdp_unet:VdpUNet", "Heavy VGG16 U-Net, published for rodent mounds"),
    "cryoflora": Entry("cryoflora:CryoFlora", "Instance network, published for cushion plants"),
}
