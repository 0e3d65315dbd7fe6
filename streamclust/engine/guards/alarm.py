"""What a guard has found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Alarm:
    guard: str  # size, nulls, constant, shifted, recoded, cluster or moved
    message: str
    before: float | str
    after: float | str
    column: str | None = None
    cluster: int | None = None
