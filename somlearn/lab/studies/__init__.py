"""The runs and the claims of each experiment. Internal."""
