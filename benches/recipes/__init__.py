"""Whole pipelines, beside plain torch versions of them."""
