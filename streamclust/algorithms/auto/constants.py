"""The constants of a fit by `auto`, in the order of the method. docs/auto.md explains the method.

A change to one changes the clusters that new fits find: check it with benchmarks/quality.py.
"""

import numpy as np

# The sample. A group of 0.2% has about 50 rows in the largest. Long rows say more, so fewer do.
ENOUGH_ROWS = 3_000  # for the smallest sample, and for a quick search
MOST_SAMPLE_ROWS = 24_000
USUAL_SAMPLE_ITEMS = 600_000  # item occurrences that the sample aims for
GLANCE_ITEMS = 200_000  # the most on which columns are compared and divisions tried
MOST_CELLS = 3_000_000  # in any one array; the rarest items are left out to fit
OUTSIZED = 40  # a basket is outsized at this many times the 90th percentile of lengths

# What is not chance.
CHANCE_SIGMAS = 4.0  # standard deviations that chance does not reach
DECISIVE_NATS = 3.0  # odds of 20 to 1
NEGLIGIBLE = 1e-3  # a share of a row's membership, or of its probability
SETTLED_SHARE = 0.01  # of the rows that move, or of the score that a round adds
FEWEST_ROWS = 8  # from which a segment, a new group or a new value can be learned
DISTINCT_NATS = 1.0  # per row, which a distinct group would lose by merging into another
CLUSTER_PRICE = 0.11  # nats a row that a further cluster must add, where no gap sets it apart

# Ties between columns. U is the share of one column's entropy that another explains.
COMPARED_RANGES = 6  # the most into which a measure is cut for that
COPY_FROM = 0.98  # U both ways, from which two columns say the same
REPEAT_FROM = 0.6  # U from which one column adds little to another
STRONG_TIE_FROM = 0.1  # U within clusters
MOST_TIED_COLUMNS = 1 / 3  # the share that may be left out for strong ties

# Numbers.
CODES_FROM_DISORDER = 0.6  # below it, a column's few numbers are amounts
SPIKE_RATIO = 3  # a spike has over this many times the rows of either neighbour
DEGREES_OF_FREEDOM = 50  # of the bell curves; fewer give heavier tails
EXTRA_VARIANCE = 0.05  # of the column's variance, added to a segment's or a new group's
LEAST_NOISE = 0.01  # of the column's variance, which no level explains

# The search for groups.
STRENGTHS = np.geomspace(4**-2, 4**8, 11)  # the prior's possible strengths β, all equally likely
MOST_CLUSTERS = 50  # unless -k asks for more
MOST_PROPOSED = 32  # new clusters in a round
QUICK_BUDGET = 3e7  # of a search on a resample, counting a `sweep_cost` for each round
PENALTY_SHARE = 0.3  # of the mean gain per row, which a group must add to be kept
MOST_PENALTY = 0.25  # nats a row, and twice that for each rare item
LEAST_CERTAINTY = 0.7  # with numbers, the least mean membership of a group's rows
GAP_SIGMAS = 3.5  # standard deviations between two means that make a gap

# The verdict. Clarity is the mean of the rows' strongest memberships.
REFIT_SHARE = 0.8  # of the rows
REPRODUCIBLE_FROM = 0.8  # the least stability of clusters that are not called weak
NATURAL_FROM = 0.9  # the least stability of groups that are called natural
FIRM_CLUSTER = 0.6  # the least stability of one cluster that is not called weak
LEAST_CLARITY = 0.78  # of natural groups
LEAST_CLARITY_IN_DOUBT = 0.96  # where slices of a continuum could pass for them
LEFTOVER_SHARE = 0.03  # of all ties, which may remain within natural groups
TELLING_SHARE = 0.1  # ties may be hidden if chance could cover more than this share of them

# Segments.
SEGMENT_COUNTS = range(3, 9)  # without -k
USUAL_SEGMENTS = 5  # a table of thousands of rows gets fewer only if these are weak
SMALLEST_SEGMENT = 0.025  # of the rows
SHARPNESS = 0.85  # a factor on the columns' weights
LEAST_TOTAL_WEIGHT = 6.0  # of all columns
BASKET_SHARPNESS = 1.35  # the factor for baskets, whose few items leave much doubt
ITEMS_PER_ATTRIBUTE = 1.5  # a basket counts as at most this many items per column beside it
SMOOTHING = 0.25  # of the whole table's shares, added to a segment's
POOLED_VARIANCE = 0.5  # the part of a segment's variance that is the mean of all segments'
TIE_VARIANCE = 0.3  # × a value's share², added to its variance, or each zero would get a segment
EXPLORED_ITEMS = 40_000  # the fewest item occurrences on which divisions are tried
SEGMENT_MOVES = 7  # of one segment to another place, which each fit tries
EM_STEPS = 25  # the most after a start or a move; a last fit gets three times as many
