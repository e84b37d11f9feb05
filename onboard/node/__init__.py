"""One UAV's process, and its tick: sense, exchange, decide, act."""
