class StackError(Exception):
    """A part could not be installed or run. The message is written for the user."""
