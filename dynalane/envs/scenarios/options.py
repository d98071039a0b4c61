"""Moved to ``overrides``."""

from dynalane.envs.scenarios.overrides import MAX_DURATION_S, Options, as_date, as_settings

__all__ = ["MAX_DURATION_S", "Options", "as_date", "as_settings"]
