"""Pictures of continual learning. Internal."""
