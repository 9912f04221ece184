"""Commands that put a registered model to work."""

COMMANDS = ()
