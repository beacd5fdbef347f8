"""Decides whether all the code and state that loading can reach is known to be safe on threads."""
