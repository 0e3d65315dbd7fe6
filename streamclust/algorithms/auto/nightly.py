"""The constants by which a fitted model gains values and clusters. docs/auto.md explains how."""

# While the model holds still.
LEAST_SUPPORT = 0.7  # of a row, or a group, that its cluster explains
LEAST_EXPLAINED_SHARE = 0.25  # of a new value's rows, or it may belong to a new group
RIVAL_SHARE = 0.25  # of its size: a new group must be distinct from every cluster so large
LEAST_TIGHTNESS = 0.4  # a new group's fit, as a share of the other rows'

# Under --adapt, and what both kinds of night share.
SETTLED_AT_NIGHT = 0.05  # the share of rows that may move in the last pass, new ones included
STAY_BONUS = 2.0  # a row leaves only for a cluster that is e² times as probable
LEAST_ENRICHMENT = 2.0  # an arriving group is this many times commoner among fresh rows
SMALLEST_NEW_SEGMENT = 0.015  # of the rows
