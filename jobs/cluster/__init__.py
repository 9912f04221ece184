"""What cluster.yaml and cluster-local.yaml run on their machines. Nothing here imports torch."""
