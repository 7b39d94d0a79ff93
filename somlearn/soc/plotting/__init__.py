"""Pictures of mazes and agents. Internal."""
