# What makes the models that tests/models serves. PyPI's PyTorch would bring gigabytes of CUDA.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - nomkl
  - transformers=4.57
  - sentence-transformers=5.3
  - onnx=1.21
  - onnxscript=0.5
  - scikit-learn=1.9
  - skl2onnx=1.20
