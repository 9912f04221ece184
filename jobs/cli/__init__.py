"""The command line: it parses, calls `api/` and prints. Each command imports what it needs when it runs."""
