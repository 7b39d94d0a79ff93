"""The fast forms of the map, and its estimators. Internal."""
