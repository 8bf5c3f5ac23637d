"""From a model's name or file to a graph that the engine can run."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import onnx
import pydantic

from ..errors import ModelError
from ..jobs.places import known_models
from .card import CARD_KEY, CARD_VERSION, Card
from .foreign import Adapted, adapt
from .graph import GraphEditor, dimensions, real_inputs

LARGEST_MODEL_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Model:
    card: Card
    graph: bytes
    """An ONNX model that takes uint8 tiles."""
    sha256: str
    fixed_batch: int | None = None
    context: int = 0
    lists_detections: bool = False


def find_model(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    known = known_models()
    if name not in known:
        raise ModelError(
            f"There is no model '{name}'. Give an .onnx file, or one of: {', '.join(known)}."
        )
    return known[name]


def read_card(model: onnx.ModelProto) -> Card:
    text = next((entry.value for entry in model.metadata_props if entry.key == CARD_KEY), None)
    if text is None:
        raise ModelError("This model was not made by Tussock. Choose one that was.")
    try:
        stated = json.loads(text)
        if stated["version"] > CARD_VERSION:
            raise ModelError(
                f"This model was made by a newer Tussock (card version {stated['version']}; this "
                f"one reads up to {CARD_VERSION}). Update Tussock."
            )
        return Card.model_validate(stated)
    except ModelError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelError(
            f"The model's card is damaged ({_reason(error)}). Copy or train the model again."
        ) from error


def with_card(model: onnx.ModelProto, card: Card) -> bytes:
    """Return the content of a model file."""
    onnx.helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    return model.SerializeToString()


def _reason(error: Exception) -> str:
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return str(error).strip().partition("\n")[0][:300]


def load_model(name: str) -> Model:
    path = find_model(name)
    if path.stat().st_size > LARGEST_MODEL_BYTES:
        raise ModelError(f"{path} is larger than 2 GB, the limit for a model. Choose a model file.")
    try:
        content = path.read_bytes()
        adapted = _adapted(onnx.load_from_string(content))
        GraphEditor(adapted.graph).take_bytes()
    except ModelError as error:
        raise ModelError(f"Cannot use {path.name}: {error}") from error
    except Exception as error:  # protobuf and ONNX Runtime have no common base for theirs
        raise ModelError(
            f"{path.name} is not a usable ONNX model ({_reason(error)}). If it was copied or "
            "downloaded, do so again; otherwise export it again as a single .onnx file."
        ) from error
    adapted.graph.ClearField("training_info")
    return Model(
        adapted.card.model_copy(update={"name": adapted.card.name or path.stem}),
        adapted.graph.SerializeToString(),
        hashlib.sha256(content).hexdigest(),
        dimensions(real_inputs(adapted.graph)[0])[0],
        adapted.context,
        adapted.lists_detections,
    )


def _adapted(graph: onnx.ModelProto) -> Adapted:
    if not graph.graph.node:
        raise ValueError("it holds no network")
    if any(tensor.external_data for tensor in graph.graph.initializer):
        raise ValueError("its weights are in another file")
    if any(entry.key == CARD_KEY for entry in graph.metadata_props):
        return Adapted(graph, read_card(graph))
    return adapt(graph)
