"""Runs, their records, and the running of notebooks. Internal."""
