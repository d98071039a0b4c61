"""Moved to ``single``."""

from dynalane.envs.single import IntersectionEnv

__all__ = ["IntersectionEnv"]
