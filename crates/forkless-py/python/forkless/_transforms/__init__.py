"""forkless's transforms, and turning those of other libraries into native steps ("lowering")."""
