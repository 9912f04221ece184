"""What raymt does, as functions. `import raymt` shows the public ones, and the command line calls them."""
