"""Records become tables and a site."""
