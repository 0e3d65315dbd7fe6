"""Every constant of `auto`, in the order of the method. docs/auto.md explains the method.

A change to one changes the clusters that new fits find: check it with benchmarks/quality.py.
"""

import numpy as np

# The sample. A group of 0.2% has about 50 rows in the largest. Long rows say more, so fewer do.
FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 3_000, 24_000
USUAL_SAMPLE_ITEMS, MOST_SAMPLE_ITEMS = 600_000, 3_000_000  # item occurrences
MOST_MEMBERSHIPS = 5_000_000  # rows × clusters
MOST_CELLS = 3_000_000  # items × clusters; the rarest items are left out to fit

# Redundant columns.
COMPARED_ROWS, COMPARED_COLUMNS = 6_000, 100  # every pair of columns is compared
MOST_REDUNDANT = 3  # more columns than this that depend on each other are a sign of groups
DEPENDENCE = 0.02  # nats of mutual information from which two columns depend on each other
DEPENDENCE_SIGMAS = 4.0  # the margin over what chance gives
REDUNDANT_SHARE = 0.6  # of a column's entropy, which a column that repeats it explains

# The evidence.
STRENGTHS = np.geomspace(4**-2, 4**8, 11)  # the prior's possible strengths β, all equally likely
DECISIVE = 3.0  # a difference in score that is not chance: odds of 20 to 1

# What a cluster must add to the score to be kept.
PENALTY_SHARE = 0.3  # of the mean gain per row, but at most:
PENALTY_PER_ROW, PENALTY_PER_RARE_ITEM = 0.25, 0.5  # nats
RARE_COUNT = 3  # a rare item occurs at most so often per cluster

# Soft memberships.
NEGLIGIBLE = 1e-3  # of a row's strongest membership: weaker ones become 0
AT_REST = 2e-3  # sweeping stops once less than this share of all membership moves
SAFE_FACTORS = 24  # so many counts can be multiplied without overflow or underflow

# The search. Budgets are in units of `Mixture.cost`, some 5 · 10⁹ of which take a second.
MOST_CLUSTERS = 50  # unless -k asks for more
FEWEST_PROPOSED, MOST_PROPOSED = 8, 32  # new clusters in a round, beyond those that must exist
FEWEST_ROUNDS, MOST_ROUNDS = 5, 40  # whatever they cost
PATIENCE = 5e8  # cheap rounds are repeated until so much has been spent without a gain
SEARCH_BUDGET = 2.5e10
SEARCH_BUDGET_WHEN_FULL = 6e9  # with the most clusters allowed, further rounds only shift borders

# Baskets without clear groups.
CLEAR_MEMBERSHIP = 0.85  # below this mean of rows' strongest memberships, clusters overlap
WEAK_EVIDENCE = 0.1  # bits per row, below which every count of clusters is about as good
FALLBACK_CLUSTERS = 8  # the count that is taken then
BALANCING_PASSES = 15

# The passes over the whole table.
SETTLED = 0.01  # the share of rows that may move in the last pass
STAY_BONUS_PER_PASS = 0.03  # for a row's own cluster, so that borders in flat data come to rest

# Later nights.
SETTLED_AT_NIGHT = 0.05  # including the new and changed rows
STAY_BONUS = 2.0  # a row leaves only for a cluster that is e² times as probable
ENRICHMENT = 2.0  # an arriving group is at least so many times commoner among fresh rows
ENRICHMENT_SIGMAS = 5.0  # and by so wide a margin that chance does not do it in years of nights
DISTINCT = 1.0  # nats per row that a distinct group would lose by merging into another
NIGHT_ROUNDS, NIGHT_BUDGET = 4, 1.5e9
PASSES_TO_GROW = 3  # for a new cluster, which starts with only its rows of the sample
