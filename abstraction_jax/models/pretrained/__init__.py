"""Other people's networks as bases: Hugging Face models and ONNX files."""
