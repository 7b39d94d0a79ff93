"""The parts of SubspaceMap. Internal."""
