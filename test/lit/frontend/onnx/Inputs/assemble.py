"""Turns every .onnxtxt file in a folder into a .onnx file. A model with no header gets opset 20."""

import sys
from pathlib import Path

import onnx

for source in Path(sys.argv[1]).glob("*.onnxtxt"):
    text = "\n".join(line for line in source.read_text().splitlines() if not line.startswith("#")).strip()
    if not text.startswith("<"):
        text = '<ir_version: 10, opset_import: ["" : 20]>' + text
    onnx.save(onnx.parser.parse_model(text), source.with_suffix(".onnx"))
