"""ONNX models: a file is read into a graph, which is then interpreted on frit's traced tensors."""
