"""Scenarios: built-in ones, scenario files and users' own networks, and the episodes that they give."""
