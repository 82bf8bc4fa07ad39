# Infinity, as a served peer. PyPI's PyTorch would bring gigabytes of CUDA.
channels: [conda-forge]
dependencies:
  - python=3.12
  - numpy=1.26
  - pytorch-cpu=2.10
  - pip
  - pip:
      - infinity-emb[server,torch,optimum]==0.0.78
