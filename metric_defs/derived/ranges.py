"""Expressions that tell a possible value from an impossible one. NaN, a string and `error` are in no range."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Range:
    """The numbers below `limit`, from 0 or from just above it."""

    limit: int | str
    has_zero: bool = True

    def has(self, value: str) -> str:
        """Return a condition that is true or false, and never undefined."""
        lower_bound = ">= 0" if self.has_zero else "> 0"
        return f"((({value}) {lower_bound} && ({value}) < {self.limit}) =?= true)"

    def rejects(self, value: str) -> str:
        """Return the condition that there is a value, and that it is impossible."""
        return f"(({value}) =!= undefined && !{self.has(value)})"

    def first_of(self, *values: str) -> str:
        """Return an expression for the first of the values that is in range, or else undefined."""
        choices = [f"{self.has(value)} ? ({value}) : " for value in values]
        return f"({''.join(choices)}undefined)"


# The limits are far above all that is real, and below what a wrapped 32-bit counter or a start in 1970 gives.
SECONDS = Range(100_000_000)  # three years
DEVICES = Range(1_000_000)  # cores or GPUs
MEBIBYTES = Range(1_000_000_000)
