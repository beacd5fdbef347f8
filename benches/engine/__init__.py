"""The scheduler and the memory budget."""
