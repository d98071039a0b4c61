"""Count tables, their importers, demand and SUMO flow files."""
