"""`raymt plan`: what a run will cost, from a sample of its corpora and a rehearsal. It needs no Ray and no MLflow."""
