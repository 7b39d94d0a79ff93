"""The parts of `compare`. Internal."""
