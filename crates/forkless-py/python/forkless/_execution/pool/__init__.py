"""Hands a pass's batches to workers, in any place, as far as the memory budget has room."""
