"""Real runs, disturbed at seeded moments and compared with calm ones."""
