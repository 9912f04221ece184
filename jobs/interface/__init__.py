"""What `import raymt` needs in order to live in somebody else's process."""
