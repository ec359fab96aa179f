"""The two failures that the command line reports in a line, without a traceback."""


class InputError(Exception):
    """Wrong usage, configuration or input: exit status 2."""


class RunError(Exception):
    """A failure of the surroundings, such as a port in use: exit status 1."""
