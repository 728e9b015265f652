"""A build and its extra packages become an interpreter."""
