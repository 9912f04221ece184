"""From the bytes of a file to rows, one module a format."""
