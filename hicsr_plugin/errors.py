"""The error that the library raises for a user's mistake."""


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line: the cause and the way out."""
