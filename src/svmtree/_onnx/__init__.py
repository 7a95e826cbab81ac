"""Export a `Predictor` as an ONNX graph. Steps and members each write their own part of it."""
