"""Networks that can change until they are built. Each build writes them out as ONNX nodes."""
