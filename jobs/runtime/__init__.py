"""Ray and the machines: the session, nodes, GPUs and signals."""
