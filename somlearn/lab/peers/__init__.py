"""Comparisons with other libraries, and benchmarks. Internal."""
