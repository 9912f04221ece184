"""Ray and the machines: the session, jobs, nodes and GPUs."""
