"""Datasets that are written in Python."""
