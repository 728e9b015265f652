"""Answers to a user's own questions: bisect, explain and diff."""
