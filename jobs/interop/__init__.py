"""Models from elsewhere and for elsewhere: loading a MODEL argument, importing Marian, and exporting."""
