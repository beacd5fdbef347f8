"""Which samples a pass loads, in what order and on which rank, and how far it has got."""
