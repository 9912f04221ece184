"""Where the bytes of a corpus come from: disks, servers and archives."""
