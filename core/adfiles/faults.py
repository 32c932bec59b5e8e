"""What every reader raises."""


class FormatError(Exception):
    """The text is not in the form that it appeared to be."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line
