"""Pictures of a map. Internal."""
