"""A script's header becomes a Repro."""
