"""Large indexes, caches and slow storage."""
