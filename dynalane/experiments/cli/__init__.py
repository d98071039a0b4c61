"""The ``dynalane`` command line: its commands and their options."""
