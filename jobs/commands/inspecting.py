"""Commands that look at a recipe or a run, and change nothing."""

COMMANDS = ()
