"""Runs are supervised, judged and scheduled."""
