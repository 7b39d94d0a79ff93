"""The networks, as estimators. Internal."""
