"""A run: its folder, what it owns there, its lock, and the order of its stages."""
