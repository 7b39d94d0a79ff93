"""The fast forms of the networks' steps. Internal."""
