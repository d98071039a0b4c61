"""One module per command, each with a click command named ``command``.

A module imports the heavy parts of the package inside its function, so that ``--help`` stays quick.
"""
