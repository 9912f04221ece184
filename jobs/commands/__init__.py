"""The subcommands, which parse, call and print. Each imports what it needs when it runs, so --help is quick."""
