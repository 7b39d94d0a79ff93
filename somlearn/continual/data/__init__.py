"""Reading data sets, and feeding them to a learner. Internal."""
