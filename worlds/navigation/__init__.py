"""Navigation: every UAV flies to its own goal without touching another. It is in metres and seconds."""
