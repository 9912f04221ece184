"""Folders on a disk or S3, and the one place for each of retries, atomic writes and an address's secrets."""
