"""From shards to batches: lanes, length buckets and augmentation."""
