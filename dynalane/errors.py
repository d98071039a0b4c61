"""The errors that the command line prints as one message, without a traceback.

A message or log line names an argument as Python does, in backticks: `site`, or `force=True` with a value.
The command line shows the flag in its place (:mod:`dynalane.experiments.cli.flags`).
"""


class DynalaneError(Exception):
    """A failure whose message tells the user the cause."""


class InputError(DynalaneError, ValueError):
    """A mistake in a file, option or argument. The message names the place and the cause."""


class SimulatorError(DynalaneError, RuntimeError):
    """SUMO refused a scenario or stopped. The message includes SUMO's own."""
