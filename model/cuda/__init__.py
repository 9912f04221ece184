"""What makes the model fast on a GPU: fixed shapes, and steps that replay as CUDA graphs."""
