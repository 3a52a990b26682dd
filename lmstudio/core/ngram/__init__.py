"""N-gram models: counting, smoothing, scoring, mixing and pruning."""
