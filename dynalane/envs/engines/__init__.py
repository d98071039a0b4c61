"""What moves the vehicles: SUMO, or the fast engine."""
