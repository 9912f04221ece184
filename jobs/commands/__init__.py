"""The subcommands. Each imports what it needs when it runs, so none pays for the libraries of another."""
