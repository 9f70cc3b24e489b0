"""The exceptions that gradviz raises."""


class CheckError(ValueError):
    """A check cannot be made with what it was given. The message says what would work."""


class NothingRecorded(CheckError):
    """No gradient has been asked for, and no op has failed."""


class GradientError(AssertionError):
    """Raised by `Report.raise_for_errors`, with the text of the findings."""
