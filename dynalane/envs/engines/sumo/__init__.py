"""The SUMO engine."""
