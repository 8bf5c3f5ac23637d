"""Model files: the card, other ONNX layouts, and where named models live."""
