"""Flight controllers: how a node reads a vehicle's state and sends it setpoints."""
