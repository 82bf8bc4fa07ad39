"""Times the GPU kernels beside their peers."""
