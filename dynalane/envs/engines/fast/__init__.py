"""The fast engine: a compiled, vehicle-level simulator of Dynalane's own junctions."""
