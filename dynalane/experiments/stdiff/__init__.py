"""Measuring STDiff against its baselines."""
