"""What every registered network must do."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from network_scenes import TILE, card_of, discs, stirred

from tussock.models.load import read_card
from tussock.training.export import count_flops, export_model, load_network
from tussock.training.grad_cam import heat_maps
from tussock.training.networks import NETWORKS, build_network, network_class
from tussock.training.networks.base import IGNORED

VARIANTS = [
    *(pytest.param(name, 1, {}, id=name) for name in NETWORKS),
    pytest.param("ghost-deeplab", 2, {"ghost": False, "cse": False}, id="plain-deeplab"),
    pytest.param("hpa-unet", 2, {"block": "ls"}, id="hpa-unet-ls"),
    pytest.param("cryoflora", 2, {"unireplk": False, "bimafpn": False}, id="cryoflora-baseline"),
]


def parameter_count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(
    ("name", "classes", "switches", "count"),
    [
        ("ghost-deeplab", 1, {}, 3_792_530),
        ("ghost-deeplab", 1, {"ghost": False}, 5_878_802),
        ("ghost-deeplab", 1, {"ghost": False, "cse": False}, 5_813_266),
        ("hpa-unet", 1, {}, 13_889_620),
        ("hpa-unet", 1, {"hpa": False}, 13_889_314),
        ("hpa-unet", 1, {"block": "ls"}, 15_441_300),
        ("vdp-unet", 1, {}, 28_549_670),
        ("vdp-unet", 1, {"psa": False}, 24_891_202),
        ("vdp-unet", 1, {"psa": False, "encoder": "plain"}, 31_379_010),
        ("cryoflora", 2, {}, 7_735_807),
        ("cryoflora", 2, {"unireplk": False}, 8_587_287),
        ("cryoflora", 2, {"bimafpn": False}, 10_939_374),
        ("cryoflora", 2, {"unireplk": False, "bimafpn": False}, 11_790_854),
    ],
)
def test_parameter_counts_are_the_published_ones(name, classes, switches, count):
    with torch.device("meta"):
        assert parameter_count(build_network(name, classes, switches)) == count


@pytest.mark.parametrize(
    ("name", "classes", "tile", "gflops"),
    [
        ("ghost-deeplab", 1, 256, 12.05),
        ("hpa-unet", 1, 640, 139.85 - 1.9),
        ("vdp-unet", 1, 512, 450.89),
        ("cryoflora", 2, 640, 34.97),
    ],
)
def test_work_per_pixel_is_the_published_one(name, classes, tile, gflops):
    counted = count_flops(build_network(name, classes), TILE) * (tile / TILE) ** 2
    assert counted / 1e9 == pytest.approx(gflops, rel=0.005)


@pytest.mark.parametrize("name", NETWORKS)
def test_recipes_fit_the_network(name):
    network = network_class(name)
    assert network.recipes.keys() >= ({"default"} if name == "sprig" else {"default", "paper"})
    assert all(recipe.crop % network.side_multiple == 0 for recipe in network.recipes.values())


@pytest.mark.parametrize(("name", "classes", "switches"), VARIANTS)
class TestEveryVariant:
    def test_gradients_reach_every_parameter(self, name, classes, switches):
        network, batch = stirred(name, classes, switches).train(), discs(classes)
        network.loss(network(batch.images), batch, network.recipes["default"]).backward()
        for label, parameter in network.named_parameters():
            assert parameter.grad is not None and parameter.grad.isfinite().all(), label
            # A bias before a norm cancels, and a coarse level may hold no object.
            if parameter.ndim > 1 and not label.startswith(("heads.1", "heads.2")):
                assert parameter.grad.any(), label

    def test_the_file_agrees_with_torch_and_can_be_trained_again(
        self, name, classes, switches, tmp_path
    ):
        network, path = stirred(name, classes, switches), tmp_path / "model.onnx"
        card = card_of(network, name, classes, switches)
        export_model(network, card, path, discs().images[:1])
        model = onnx.load(path)
        assert model.ir_version <= 9
        assert read_card(model) == card
        assert not any(node.op_type == "Dropout" for node in model.graph.node)

        tiles = torch.cat([discs(2).images, torch.rand(1, 3, TILE, TILE)])
        results = onnxruntime.InferenceSession(path).run(None, {"image": tiles.numpy()})
        loaded, loaded_card = load_network(path)
        with torch.no_grad():
            expected, again = (one.predictions(one(tiles)) for one in (network, loaded))
        channels = {"classes": classes, "cores": classes + 1, "instances": 4 + classes + 32}
        assert results[0].shape[:2] == (3, channels[network.layout])
        for result, wanted, reloaded in zip(results, expected, again, strict=True):
            assert wanted.std() > 0.01
            result = F.interpolate(
                torch.tensor(result), wanted.shape[2:], mode=["linear", "bilinear"][wanted.ndim - 3]
            )
            np.testing.assert_allclose(result, wanted, atol=2e-4, rtol=2e-4)
            np.testing.assert_allclose(reloaded, wanted, atol=0.02, rtol=0.01)
        assert loaded_card == card
        assert all(parameter.requires_grad for parameter in loaded.parameters())


@pytest.mark.parametrize("name", NETWORKS)
def test_a_lone_crop_with_nothing_known_has_no_loss(name):
    network, batch = build_network(name, 1), discs()
    images, classes, instances, cores = (tensor[:1] for tensor in batch)
    batch = type(batch)(images, torch.full_like(classes, IGNORED), 0 * instances, 0 * cores)
    loss = network.loss(network(batch.images), batch, network.recipes["default"])
    loss.backward()
    assert loss.item() == pytest.approx(0, abs=1e-6)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def found_ground(network, images):
    """Where the network sees an object of class 1."""
    first, *rest = network.predictions(network(images))
    if network.layout != "instances":
        return F.interpolate(first[:, :1], TILE, mode="bilinear")[:, 0] > 0.5
    masks = F.interpolate(
        torch.einsum("nma,nmhw->nahw", first[:, 5:], *rest), TILE, mode="bilinear"
    )
    x, y, width, height, score = first[:, :5, :, None, None].unbind(1)
    steps = torch.arange(TILE) + 0.5
    boxes = ((steps - x).abs() < width / 2) & ((steps[:, None] - y).abs() < height / 2)
    return ((masks > 0) & boxes & (score > 0.5)).any(1)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_tiny_set_is_learned_and_explained(name):
    torch.manual_seed(0)
    network, batch = build_network(name, 1), discs()
    recipe, truth = network.recipes["default"], batch.classes > 0
    optimiser = torch.optim.AdamW(network.parameters(), recipe.learning_rate, fused=True)
    for _ in range(30):
        for _ in range(4):
            optimiser.zero_grad()
            network.loss(network.train()(batch.images), batch, recipe).backward()
            optimiser.step()
        torch.optim.swa_utils.update_bn([batch.images], network)
        with torch.no_grad():
            found = found_ground(network.eval(), batch.images)
        if (iou := (found & truth).sum() / (found | truth).sum()) > 0.85:
            break
    assert iou > 0.85

    background, target = heat_maps(network, batch.images[0], 1)
    assert target[truth[0]].mean() > target[~truth[0]].mean()
    assert background[truth[0]].mean() <= background[~truth[0]].mean()
