"""Runs the user's Python in worker processes, which start by exec and never by fork.

`runner` is the trainer's side and `child` the worker's.
"""
