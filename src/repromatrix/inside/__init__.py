"""Scripts that run inside other interpreters: Python 3.8, standard library, never imported."""
