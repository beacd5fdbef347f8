"""Runs the user's Python on threads, each with its own copy of the dataset."""
