"""``foresight``: a search that knows the future, as a reference for how much is left to win."""
