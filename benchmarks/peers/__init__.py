"""Training beside Eole, Sockeye, Marian and JoeyNMT."""
