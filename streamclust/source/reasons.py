"""Why the plan uses a column as it does, or skips it."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Plans store the values. What users read is `text`, which may be reworded freely."""

    # A column that is used.
    AS_ASKED = auto()
    ARRAY = auto()
    BASKET_ITEMS = auto()
    REPEATED_VALUES = auto()
    CODES = auto()
    FEW_NUMBERS = auto()
    MANY_NUMBERS = auto()
    GIVEN_EDGES = auto()
    DURATIONS = auto()
    SEVERAL_ANSWERS = auto()
    # One that is skipped, unless --columns names it.
    TIMES = auto()
    BINARY = auto()
    NESTED = auto()
    CLUSTER_IDS = auto()
    PRIMARY_KEY = auto()
    ROW_WEIGHT = auto()
    LOADER = auto()
    IDS = auto()
    PERSONAL = auto()
    RESTATES_ID = auto()
    NEARLY_UNIQUE = auto()
    TOO_MANY_VALUES = auto()

    @property
    def text(self) -> str:
        return _TEXTS.get(self, self.value.replace("_", " "))


_TEXTS = {
    Reason.MANY_NUMBERS: "numbers with many values",
    Reason.GIVEN_EDGES: "numbers, at the given edges",
    Reason.TIMES: "dates or times",
    Reason.NESTED: "JSON or nested",
    Reason.PERSONAL: "personal data",
    Reason.RESTATES_ID: "restates an id",
    Reason.LOADER: "added by a loader",
    Reason.TOO_MANY_VALUES: "over 100,000 values",
}
