"""What a worker does in any place. Worker processes import this, so nothing here imports torch."""
