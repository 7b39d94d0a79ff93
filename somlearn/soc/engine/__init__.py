"""The compiled SOC, and the agent around it. Internal."""
