"""What the machines and pods of a cluster run. Nothing here imports torch."""
