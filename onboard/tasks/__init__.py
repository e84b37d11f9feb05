"""Tasks: each turns a vehicle's state into an observation, and an action into a velocity."""
