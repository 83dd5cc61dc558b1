"""Keeps the adapter's wrappers out of the tracebacks that a job prints."""


def drop_own_frame(error: BaseException) -> None:
    """For a wrapper that has caught `error`, and passes it on with a bare `raise`.

    Before Python 3.11, that puts the frame back.
    """
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next
