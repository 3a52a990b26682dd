"""The context-aware model: an n-gram model interpolated with class models, topics and caches."""
