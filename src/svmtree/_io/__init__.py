"""Read data files, and write CSV and ONNX."""
