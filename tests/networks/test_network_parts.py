"""Cheap rewrites, losses and assignment against their definitions."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from network_scenes import discs, stirred
from safetensors.torch import save_file
from torch import nn
from torchvision.ops import complete_box_iou, masks_to_boxes

from tussock.errors import InputError, ModelError
from tussock.training.losses import pixel_loss
from tussock.training.networks import build_network, checked_switches
from tussock.training.networks.assignment import Objects, assign, objects_in
from tussock.training.networks.base import IGNORED, Batch
from tussock.training.networks.detections import Detections, complete_iou
from tussock.training.networks.folding import without_idle_taps
from tussock.training.networks.hpa_unet import HybridPoolingAttention
from tussock.training.networks.instance_loss import instance_loss
from tussock.training.networks.layers import ConvNorm, enlarged, spatial_mean
from tussock.training.networks.lsnet import aggregate
from tussock.training.networks.pretrained import MOBILENET_V2
from tussock.training.networks.taps import enlarged_mean, spread_taps, tap_matrix, tap_weights
from tussock.training.networks.vdp_unet import PolarizedAttention

seeded = settings(max_examples=20, deadline=None, derandomize=True, database=None)


def assert_close(first, second):
    torch.testing.assert_close(first, second, atol=1e-4, rtol=1e-4)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@seeded
@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([2, 4]))
def test_taps_equal_a_convolution_of_the_enlarged_map(height, width, factor):
    x, weight = torch.randn(2, 3, height, width), torch.randn(5, 3, 3, 3)
    shares = [tap_matrix(side, factor, x.device) for side in (height, width)]
    taps = F.conv2d(x, tap_weights(weight))
    assert_close(spread_taps(taps, *shares), F.conv2d(enlarged(x, factor), weight, padding=1))
    assert_close(enlarged_mean(x, *shares), spatial_mean(enlarged(x, factor)))


@seeded
@given(st.integers(1, 20), st.sampled_from([1, 3, 13]), st.sampled_from([1, 6, 18]))
def test_dropping_idle_taps_changes_nothing(side, kernel, dilation):
    conv = nn.Conv2d(2, 2, kernel, padding="same", dilation=dilation, groups=2)
    x = torch.randn(1, 2, side, side)
    assert_close(without_idle_taps(conv, side)(x), conv(x))


def test_dilated_convolutions_get_true_gradients_in_mixed_precision():
    conv = ConvNorm(32, 32, 3, dilation=2, groups=32).conv.to(memory_format=torch.channels_last)
    x = torch.randn(4, 32, 48, 48).bfloat16().contiguous(memory_format=torch.channels_last)
    exact = torch.autograd.grad(conv(x.float()).sum(), conv.weight)
    for _ in range(3):
        # Leaves rubbish in the memory that the convolution is given next.
        [torch.full((int(size),), torch.nan) for size in torch.logspace(2, 6, 25)]
        with torch.autocast("cpu", torch.bfloat16):
            assert_close(torch.autograd.grad(conv(x).float().sum(), conv.weight), exact)


def test_ghost_deeplab_trains_the_function_that_it_predicts_with():
    fusion = stirred("ghost-deeplab").fusion
    maps = torch.randn(2, 256, 3, 5), torch.randn(2, 48, 12, 20)
    published = fusion(*maps)
    fusion.training = True
    assert_close(fusion(*maps), published)


def test_polarized_attention_equals_its_published_form():
    attention, x = PolarizedAttention(8), torch.randn(2, 8, 3, 5)
    pixels = x.flatten(2).transpose(1, 2)
    value, widen, norm = attention.channel_gate
    focus = attention.channel_query(x).flatten(2).softmax(2)
    of_channel = norm(widen(focus @ value(pixels))).sigmoid()
    query = attention.spatial_query(pixels).mean(1, keepdim=True).softmax(2)
    of_position = (query * attention.spatial_value(pixels)).sum(2, keepdim=True).sigmoid()
    assert_close(attention(x), (pixels * (of_channel + of_position)).transpose(1, 2).view_as(x))


def test_hybrid_pooling_attention_equals_its_published_form():
    attention, x = HybridPoolingAttention(96), torch.randn(2, 96, 4, 6)
    nn.init.normal_(attention.norm.bias)
    group = x[1:, 3:6]
    by_mean, by_max = (
        attention.norm(
            group
            * attention.mix(pool(group, (4, 1))).sigmoid()
            * attention.mix(pool(group, (1, 6))).sigmoid()
        )
        for pool in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d)
    )
    crossed = F.adaptive_avg_pool2d(by_mean, 1).softmax(1) * by_max
    crossed += F.adaptive_max_pool2d(by_max, 1).softmax(1) * by_mean
    assert_close(attention(x)[1:, 3:6], group + group * crossed.sum(1).sigmoid())


def test_dynamic_kernels_are_shared_by_channel_modulo_their_number():
    x, kernels = torch.randn(2, 16, 3, 4), torch.randn(2, 18, 3, 4)
    neighbours = F.unfold(x, 3, padding=1).view(2, 16, 9, 3, 4)
    own = kernels.view(2, 2, 9, 3, 4)[:, torch.arange(16) % 2]
    assert_close(aggregate(x, kernels), (neighbours * own).sum(2))


def test_pixel_losses_by_hand():
    logits = torch.tensor([[0.2, 0.6, 0.5], [0.8, 0.4, 0.5]]).log().view(1, 2, 1, 3)
    labels = torch.tensor([[[1, 0, IGNORED]]])
    entropy = -(math.log(0.8) + math.log(0.6)) / 2
    focal = -(0.2**2 * math.log(0.8) + 0.4**2 * math.log(0.6)) / 4
    dice = 1 - (1.2 / 1.8 + 1.6 / 2.2) / 2
    for name, value in ("ce", entropy), ("ce+dice", entropy + dice), ("focal", focal):
        assert pixel_loss(name, logits, labels).item() == pytest.approx(value, abs=1e-5)
    with pytest.raises(InputError, match="ce, focal, dice"):
        pixel_loss("hinge", logits, labels)


def test_the_loss_switch_overrides_the_recipe():
    with torch.device("meta"):
        network = build_network("vdp-unet", 1, {"loss": "focal"})
    logits, batch = torch.randn(2, 2, 64, 64), discs()
    loss = network.loss(logits, batch, replace(network.recipes["paper"], loss="ce"))
    assert loss == pixel_loss("focal", logits, batch.classes)


def test_complete_iou_agrees_with_torchvision():
    low = 20 * torch.rand(2, 30, 2)
    first, second = torch.cat([low, low + 1 + 15 * torch.rand(2, 30, 2)], 2)
    assert_close(complete_iou(first[:, None], second), complete_box_iou(first, second))


def test_boxes_and_classes_come_from_the_label_maps():
    batch = discs(2)
    batch.instances[1][batch.instances[1] == 2] = 0
    objects = objects_in(batch)
    assert objects.present.tolist() == [[False, True, True], [False, True, False]]
    assert objects.classes[0, 1:].tolist() == [0, 1]
    last_pixels = masks_to_boxes(batch.instances[0] == torch.tensor([1, 2]).view(2, 1, 1))
    assert_close(objects.boxes[0, 1:], last_pixels + torch.tensor([0, 0, 1, 1]))


def blank_detections(crops=1):
    shapes = (4, 16, 84), (1, 84), (32, 84), (32, 16, 16)
    return Detections(*(torch.zeros(crops, *shape, requires_grad=True) for shape in shapes))


def test_each_object_gets_its_best_anchors_however_small_it_is():
    points, _ = blank_detections().anchors()
    truth = torch.tensor([[[0, 0, 0, 0], [0, 0, 40, 40], [55, 55, 57, 57.0]]])
    objects = Objects(truth, torch.zeros(1, 3).long(), torch.tensor([[False, True, True]]))
    boxes = torch.cat([points - 10, points + 10]).T[None].clone()
    boxes[0, 9] = truth[0, 1]
    owners, quality = assign(objects, boxes, torch.full((1, 1, 84), 0.5), points)
    assert (owners == 1).sum() == 10
    assert (points[:, owners[0] == 1] < 40).all()
    assert quality[0, 9].item() == pytest.approx(1)
    assert quality[owners == 2].max() > 0
    assert not quality[owners == 0].any()


def test_a_contested_anchor_goes_to_the_object_that_it_fits_better():
    points = torch.tensor([[20.0], [20.0]])
    truth = torch.tensor([[[0, 0, 0, 0], [0, 0, 40, 40], [10, 10, 30, 30.0]]])
    objects = Objects(truth, torch.zeros(1, 3).long(), torch.tensor([[False, True, True]]))
    for number in 1, 2:
        assigned = assign(objects, truth[:, [number]], torch.ones(1, 1, 1), points)
        assert assigned.owners.item() == number


def test_anchors_on_unknown_ground_carry_no_class_loss():
    classes = torch.zeros(1, 64, 64).long()
    classes[..., 32:] = IGNORED
    outputs = blank_detections()
    batch = Batch(torch.zeros(1, 3, 64, 64), classes, 0 * classes, 0.0 * classes)
    instance_loss(outputs, batch).backward()
    points, _ = outputs.anchors()
    assert torch.equal(outputs.scores.grad[0, 0] > 0, points[0] < 32)


def test_the_instance_loss_is_the_same_under_autocast():
    outputs = Detections(*(torch.randn_like(one).bfloat16() for one in blank_detections(2)))
    exact = instance_loss(outputs, discs())
    with torch.autocast("cpu", torch.bfloat16):
        assert instance_loss(outputs, discs()) == exact
    assert exact.dtype == torch.float32


def test_switches_are_read_from_text():
    assert checked_switches("hpa-unet", {"hpa": "off", "block": "ls"}) == {
        "hpa": False,
        "block": "ls",
    }


@pytest.mark.parametrize(
    ("name", "switches", "remedy"),
    [
        ("unet", {}, "Choose one of sprig, ghost-deeplab"),
        ("ghost-deeplab", {"psa": True}, "Its switches are cse, ghost"),
        ("ghost-deeplab", {"cse": "maybe"}, "on or off"),
        ("hpa-unet", {"block": "big"}, "'plain' or 'ls'"),
    ],
)
def test_a_wrong_name_or_switch_is_refused_with_the_choices(name, switches, remedy):
    with pytest.raises(InputError, match=remedy):
        build_network(name, 1, switches)


def test_pretrained_weights_come_from_a_folder_in_half_precision(tmp_path):
    network, path = build_network("ghost-deeplab", 1), tmp_path / MOBILENET_V2.file_name
    stored = {
        name: torch.rand_like(tensor).half()
        for name, tensor in network.encoder.state_dict().items()
        if tensor.is_floating_point()
    }
    with pytest.raises(ModelError, match=r"Save https://.* in a folder"):
        network.load_pretrained(tmp_path)
    save_file(dict(list(stored.items())[1:]), path)
    with pytest.raises(ModelError, match="not the weights of mobilenetv2"):
        network.load_pretrained(tmp_path)
    save_file(stored | {"classifier.bias": torch.zeros(9)}, path)
    assert network.load_pretrained(tmp_path)
    loaded = network.encoder.state_dict()
    assert all(torch.equal(loaded[name], tensor.float()) for name, tensor in stored.items())


def test_offline_and_uncached_weights_name_the_folder_route(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match=r"Could not download .* in a folder"):
        build_network("ghost-deeplab", 1).load_pretrained(None)
