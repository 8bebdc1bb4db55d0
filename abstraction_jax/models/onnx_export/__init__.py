"""Turns a model into one ONNX graph. Importing these modules needs the extra `onnx`."""
