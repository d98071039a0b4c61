"""The errors that the command line prints as one message, without a traceback."""


class DynalaneError(Exception):
    """A failure whose message tells the user the cause."""


class InputError(DynalaneError, ValueError):
    """A mistake in a file, option or argument. The message names the place and the cause."""


class SimulatorError(DynalaneError, RuntimeError):
    """SUMO refused a scenario or stopped. The message includes SUMO's own."""
