"""Rule controllers: a signal rule joined with a lane rule, as in ``advanced-mp+queue``."""
