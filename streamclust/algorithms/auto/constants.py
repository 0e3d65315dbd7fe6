"""Every constant of `auto`, in the order of the method. docs/auto.md explains the method.

A change to one changes the clusters that new fits find: check it with benchmarks/quality.py.
"""

import numpy as np

# The sample. A group of 0.2% has about 50 rows in the largest. Long rows say more, so fewer do.
FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 3_000, 24_000
USUAL_SAMPLE_ITEMS, MOST_SAMPLE_ITEMS = 600_000, 3_000_000  # item occurrences
MOST_MEMBERSHIPS = 5_000_000  # rows × clusters
MOST_CELLS = 3_000_000  # items × clusters; the rarest items are left out to fit
SAMPLING_SLACK = 0.6  # of --min-size: a group can be short by chance. The passes apply all of it.
OUTSIZED = 40  # times the length that nine baskets in ten stay within

# Ties between columns. Every pair is compared, so a wide table is compared on fewer rows.
FEWEST_COMPARED_ROWS, COMPARED_ROWS, COMPARISONS = 200, 6_000, 4e7  # the last is pairs × rows
NUMBER_LEVELS, CATEGORY_LEVELS = 6, 1024  # the most values of a column that are told apart
DEPENDENCE_SIGMAS, DEPENDENCE_MARGIN = 4.0, 6.0  # a tie is so far above chance; the margin in nats
COPY = 0.98  # U both ways, from which two columns say the same
REPEATS = (COPY, 0.85, 0.6)  # U from which one column repeats another, in the order of removal
TIED, MOST_TIED = 0.1, 1 / 3  # U within clusters, and the share of columns that may go for it
LIGHT = 0.5  # of the highest --weight: a lighter column has no say in what the natural groups are

# Numbers.
ORDER_LEVELS = 12  # the most ranges in which a column's disorder is measured
AMOUNTS, UNKNOWN_DISORDER, CODES = 0.42, 0.6, 0.8  # below the first plainly amounts, and so on
SPIKE_RATIO, SPIKE_MARGIN = 3, 5  # a spike has over ratio × (its neighbours' rows + margin)
SPIKE_SHARE = 0.15  # and this share of its column, unless it lies at an end of the scale
WIDEST_ITEM = 16  # steps of the scale that one value can stand for
DEGREES_OF_FREEDOM = 50  # of the bell curves; fewer give heavier tails

# The evidence.
STRENGTHS = np.geomspace(4**-2, 4**8, 11)  # the prior's possible strengths β, all equally likely
DECISIVE = 3.0  # a difference in score that is not chance: odds of 20 to 1

# What a natural group must add to the score to be kept.
PENALTY_SHARE = 0.3  # of the mean gain per row, but at most:
PENALTY_PER_ROW, PENALTY_PER_RARE_ITEM = 0.25, 0.5  # nats
RARE_COUNT = 3  # a rare item occurs at most so often per cluster
SLICE, GAP = 0.1, 3.5  # nats a row in the other columns, and standard deviations in the one
CERTAIN = 0.7  # with numbers, the least mean membership of its rows

# Soft memberships.
NEGLIGIBLE = 1e-3  # of a row's strongest membership: weaker ones become 0
AT_REST = 2e-3  # sweeping stops once less than this share of all membership moves
SAFE_FACTORS = 24  # so many counts can be multiplied without overflow or underflow

# The search. Budgets are in units of `Rows.sweep_cost`, some 5 · 10⁹ of which take a second.
MOST_CLUSTERS = 50  # unless -k asks for more
FEWEST_PROPOSED, MOST_PROPOSED = 8, 32  # new clusters in a round, beyond those that must exist
MOST_ROUNDS = 40
PATIENCE, CHEAP_CYCLES = 5e8, 2  # until so much is spent, all kinds of round are tried so often
SEARCH_BUDGET = 2.5e10
FULL_BUDGET = 6e9  # with the most clusters allowed, further rounds only shift borders
QUICK_PATIENCE, QUICK_BUDGET = 2, 2e9  # for a refit: rounds without a gain, and its budget
SLOW_SWEEP = 7e7  # a round of such sweeps takes half a second, so the run may pause after it
SHARED_SWEEP, MOST_AT_ONCE = 1e7, 3  # such sweeps are worth threads, which change no result
ROUNDING = 1e-9  # of a score: a smaller gain is none

# Refits, from which the stability follows.
REFIT_SHARE = 0.8  # of the rows
REFIT_ROWS, REFIT_ITEMS = 3_000, 60_000  # they need no more than both of these
REFIT_ROWS_PER_CLUSTER = 10  # unless -k is large
REPRODUCIBLE = 0.8  # the least stability of segments that are not called weak

# When groups are natural.
# The least mean of the rows' strongest memberships: without numbers; with them; and where ties may
# be hidden, because tied columns were left out or chance could cover over TELLING_SHARE of them.
HARDLY_CLEAR, CLEAR, VERY_CLEAR, TELLING_SHARE = 0.75, 0.85, 0.97, 0.1
FEW_COLUMNS, CLEAR_IN_FEW = 3, 0.94  # with so few, slices of a continuum explain every tie
NATURAL_STABILITY, CLUSTER_STABILITY = 0.9, 0.7  # of the whole, and of a cluster
LEFTOVER_SHARE, LEFTOVER_SIGMAS = 0.03, 3.0  # the ties that may remain: a share of all, plus chance
PROMISING_LEFTOVER, PROMISING_STABILITY = 2.0, 0.7  # of refits, for the full search to be made
FULL, OVERFULL_CLEAR = 0.8, 0.99  # this share of MOST_CLUSTERS, if so clear, may be too few

# Segments.
FEWEST_SEGMENTS, MOST_SEGMENTS = 3, 12
SMALLEST_SEGMENT = 0.025  # of the rows
FEWEST_SEGMENT_ROWS = 60  # fewer rows keep whatever groups the search has found
# A further segment must add so many nats a row, and this share of what the first three gain.
SEGMENT_PRICE, PRICE_SHARE = 0.15, 0.15
UNSTABLE, STABLE, STABILITY_WORTH = 0.4, 0.85, 5  # between these, 1 is worth so many segments
FURTHER_COUNTS = 2  # that are tried beyond the best so far
SHARPNESS, LEAST_WEIGHT = 0.85, 6.0  # a factor on the weights, and the least that they add up to
BASKET_SHARPNESS = 1.35  # the factor for baskets, whose few items leave much doubt
ITEMS_PER_ATTRIBUTE, FEWEST_ITEMS = 1.5, 3.5  # a basket beside other columns counts as no more
SMOOTHING = 0.25  # of the whole table's shares, added to a segment's
POOLING = 0.5  # the part of a segment's variance that is the mean of all segments'
EXTRA_VARIANCE = 0.05  # of the column's, added to a segment's
TIE_VARIANCE = 0.3  # times its share squared, added to a value's: or each zero would get a segment
SEGMENT_CELLS = 8  # times fewer than MOST_CELLS, since EM takes many steps
STARTS, RESEEDS = 3, 2  # for each resample: from random rows, and from the best fit so far
START_STEPS, FINAL_STEPS = 10, 40  # of EM
TOLERANCE = 1e-4  # nats a row: EM ends when no fit gains more
DIVISIONS = 30  # that are tried where -k is given and the rows are too few for EM
BALANCING_PASSES = 15

# The passes over the whole table.
SETTLED = 0.01  # the share of rows that may move in the last pass
STAY_BONUS_PER_PASS = 0.03  # for a row's own cluster, so that borders in flat data come to rest
ANCHOR_MARGIN = 2.0  # nats by which the row that keeps a cluster alive should prefer it

# Later nights.
SETTLED_AT_NIGHT = 0.05  # including the new and changed rows
STAY_BONUS = 2.0  # a row leaves only for a cluster that is e² times as probable
NIGHT_BLUR = 0.1  # of a column's variance, added to each number's in the search for new groups
ENRICHMENT = 2.0  # an arriving group is at least so many times commoner among fresh rows
ENRICHMENT_SIGMAS = 5.0  # and by so wide a margin that chance does not do it in years of nights
DISTINCT = 1.0  # nats per row that a distinct group would lose by merging into another
SMALLEST_NEW_SEGMENT = 0.015  # of the rows
NIGHT_ROUNDS, NIGHT_BUDGET = 4, 1.5e9
PASSES_TO_GROW = 3  # for a new cluster, which starts with only its rows of the sample
