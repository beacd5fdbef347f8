"""forkless's datasets and fields, and lowering the datasets of other libraries."""
