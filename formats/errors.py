"""The one exception that is meant for users."""


class PanoLessError(Exception):
    """A problem that the user can fix. The message is one line that names the cause."""
