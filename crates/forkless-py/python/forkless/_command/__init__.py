"""The ``forkless`` command for a dataset in a Python file. Rust serves every other source."""
