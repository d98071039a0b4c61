"""The fast engine: a compiled, vehicle-level simulator of SUMO networks."""
