"""Pickles the user's objects once a pass, so that each worker can load a private copy.

`local` makes snapshots for this process, and `portable` for others. Neither copies large data for
each worker.
"""
