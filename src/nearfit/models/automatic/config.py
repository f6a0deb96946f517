"""The automatic model's tuning constants. Users cannot set them, and a saved model does not depend on them.

They were chosen on the tables of `make bench ARGS=catboost`. After changing one, run that and
`python -m benchmarks.sweep`, which looks for cliffs on both sides of each threshold. The few numbers that
are part of a saved model's meaning stand beside the code that predicts: see `network.py` and `model.py`.
"""

from math import inf
from typing import NamedTuple

# The rows that are learned from.

MOST_ROWS = 128_000
"""A longer table is learned from a sample of this size. Prediction still searches every row."""
MOST_CELLS, FEWEST_SAMPLED = 2**23, 10_000
"""A wide table's sample has at most so many cells, but no fewer than so many rows."""
SUMMARY_ROWS = 2000
"""The rows that principal axes and column weights are measured on."""
FOLD_COUNTS = ((400, 5), (1000, 4), (6000, 3), (200_000, 2), (inf, 1))
"""These are pairs of a greatest number of rows and its number of folds. Each fold costs a set of networks."""
FOLD_PARTS = 6
"""A fold holds out one of so many parts of the rows, or one of five where there are over three folds."""
TIME_GROUPS = 24
"""The stretches of time within which rows do not serve as each other's neighbours in training."""

MOST_ESTIMATES, FEWEST_OF_A_CLASS = 128, 10
"""At most so many classes get log-odds of their own. Among many classes, one needs so many rows for that."""
ESTIMATE_CELLS, FEWEST_ESTIMATES = 2**22, 32
"""Beyond so many rows × classes fewer get their own, but no fewer than so many."""

# Selection.

FEWEST_SELECTED, ROWS_FOR_A_COLUMN = 64, 4
"""A fold keeps its most promising columns: so many, or one for every so many rows if that is more."""
CURVE_HANDICAP = 2.0
"""A column is ranked by its line or by its parabola, and this is taken off the parabola's χ²."""
MOST_JUMPS, JUMP_DEPTH = 8, 5
"""The jumps that a fold keeps, and how often it splits the rows to find them."""
JUMP_CELLS, FEWEST_JUMP_ROWS = 400_000, 2000
"""The search for jumps reads so many rows × columns × outcomes, but no fewer than so many rows."""
JUMP_CERTAINTY = 5.0
"""The standard errors by which the two sides of a cut must differ."""
JUMP_WINDOW, JUMP_SUDDENNESS, JUMP_CLARITY = 0.15, 0.6, 0.1
"""A cut is a jump only if it is sudden. The window is the share of the smaller side's rows that is looked
at next to the cut. The other two are the shares of the difference, and of the variance, that must show there.
"""

# The bins.

KNOTS_IN_ALL = 2000
"""The knots that all the numeric columns share."""
MOST_KNOTS, MOST_KNOTS_IF_LONG, FEWEST_KNOTS = 32, 64, 4
"""The intervals between one column's knots."""
LONG_TABLE = 5000
"""The rows beyond which a table can support more knots, and an input to the networks for each."""
LATEST_SHARE = 0.05
"""The share of the rows that come after a timeline's last knot."""
FEWEST_OF_A_LEVEL, MOST_COMMON_LEVELS = 10, 500
"""Past a category's `INPUT_LEVELS` commonest levels, a bin needs so many rows, up to so many bins."""

# The additive model.

MOST_LINES, RAMPS_IN_ALL, LEVELS_IN_ALL = 1000, 400, 300
"""The columns, the ramps and the levels in its dense system, for one target. Classes get fewer."""
ADDITIVE_ROUNDS = 7
"""How often the variances are updated."""
POOLING = 1.5
"""ρ: the degrees of freedom that pull a block's variance towards that of its kind."""
SELECTION_PRICE, WIDE_PER_ROW = 0.7, 4
"""ν is this × log(columns / columns that matter). It fades where there are over so many rows to a column."""
POOLING_POWER = 3
"""There ρ also shrinks, as this power of the share of the columns that matter."""
INITIAL_LOOSE_VARIANCE = 0.01
"""The variance that a column with loose levels starts from."""

# The trend in time.

TIME_BINS, FEWEST_TIME_BINS = 192, 6
"""The rows are put in at most so many bins by time. With fewer than so many, there is no trend."""
HALF_LIFE_SHARES = (0.006, 0.02, 0.06, 0.2)
"""The half-lives of the candidates' means, as shares of the bins, beside the last bin alone and all alike."""
SLOPE_RIDGE = 4
"""This ridge keeps a slope through a few bins from being wild. Its unit is bins × steps²."""
LONGEST_HORIZON, FIRST_ORIGIN = 0.25, 0.2
"""Candidate forecasts are tested this far ahead, and from this bin on. Both are shares of all the bins."""
SHORTER_HORIZON_SHARE = 0.4
"""How much the evidence at half the horizon counts."""
NO_SLOPE_ODDS = 12
"""The prior odds of a candidate without a slope, against each of the four with one."""
FADING_HORIZONS = 2
"""Past the longest horizon, the slope falls e times in so many of them."""
JUDGED_SERIES, INDEPENDENT_SERIES = 100, 20
"""The levels whose forecasts are tested, and the most that count as independent."""
MOST_TRENDING_CATEGORIES, MOST_TRENDING_LEVELS = 2, 4000
DIVERGENCE_PERIODS, DIVERGENCE_CERTAINTY = 6, 4.0
"""A category's levels get trends if, over so many periods, they diverge by so many standard errors."""

# The networks.


class Style(NamedTuple):
    """What a network is told about each number. Two styles err differently, so their mean gains."""

    n_ramps: int
    ramp_size: float
    bump_size: float  # of an input for each knot, in a long table, which can follow a map or a calendar
    # Each input has a gate of its own, which is pulled towards 0. Such a network is also told of jumps, and
    # for classes it learns from its neighbours' votes alone, where the other style learns estimates too.
    has_l1_gates: bool


FINE = Style(n_ramps=32, ramp_size=1.0, bump_size=0.0, has_l1_gates=True)
COARSE = Style(n_ramps=12, ramp_size=0.5, bump_size=0.7, has_l1_gates=False)
PLAIN = Style(n_ramps=0, ramp_size=0.0, bump_size=0.0, has_l1_gates=False)
"""The style of the one member that is not trained: it keeps the standardised columns."""

FEWEST_TO_TRAIN = 33
"""A table with fewer rows than this gets no networks, since they would gain next to nothing."""
EMBEDDING_WIDTH = 24
"""The least width of an embedding. It grows until the outputs fill whole vectors."""
INPUT_LEVELS = 100
"""The commonest levels of a category that each get an input of their own."""
CURVE_SIZE, LINE_SIZE, LEVEL_SIZE, FLAG_SIZE, STEP_SIZE = 0.5, 0.5, 0.5, 0.7, 0.8
"""The size of each kind of input. A larger one is learned sooner."""
LINE_BOUND = 3.0
"""The standard deviations at which a number's line levels off."""
INITIAL_SPREAD, PLAIN_SPREAD = 3.0, 9.0
"""An embedding's root mean square distance from its centre: before training, and for the plain member."""
OUTPUT_SCALE, NUMBER_SCALE = 0.5, 0.3
"""Factors on the output layer, and further on its estimates of numbers, which slow their learning."""
INITIAL_ADDITIVE_WEIGHT = 0.7
"""How much of the additive model a network's estimate starts with."""
ESTIMATE_LOSS_WEIGHT = 0.3
"""The weight of the estimates' own loss, which keeps them fit to adjust by."""

# Training, by Adam.

BATCH_ROWS = 256
LEARNING_RATE, VOTE_LEARNING_RATE, GATE_LEARNING_RATE = 0.007, 0.005, 0.03
MOMENTUM_RATE, VARIANCE_RATE = 0.1, 0.02
"""Adam's 1 − β₁ and 1 − β₂."""
AVERAGING_RATE = 0.03
"""How much of the parameters' running mean each step replaces."""
EPOCHS, FEWEST_STEPS, MOST_STEPS = 45, 170, 700
"""The length of training. The cap grows with the root of the rows, from 20,000 to 500,000."""
WIDE_TABLE = 60
"""The columns beyond which steps are dear, and fewer are taken."""
PATIENCE = 0.8
"""Training stops at twice its best step, plus this times the root of the rows."""
LEAST_GAIN = 5e-4
"""The share of the held-out loss that a checkpoint must gain to count as the best."""
CHECKPOINT_SHARPNESS = 30
"""A checkpoint whose loss is 1/30 higher counts e times less in the final parameters."""
CHECKED_ROWS, CHECK_NEIGHBOURS = 512, 1024
"""At a checkpoint, so many held-out rows are predicted from so many training rows."""
FEWEST_LOCAL_BATCHES = 10
"""If an epoch has at least this many batches, four epochs in five batch near rows together."""
MOST_RANDOM_BATCHES = 50
"""An epoch of random batches ends after so many."""

# Stacking.

TEMPERATURE_SHARES = (0.15, 0.4, 0.35, 0.1)
"""The default share of each of `model.INVERSE_TEMPERATURES`."""
PLAIN_SHARE = 0.15
"""The plain member's default share, against 1 for each trained style."""
SHARE_PENALTY, MIX_PENALTY = 0.3, 3.0
"""The pull towards the defaults, of the shares and of the estimates' mix, in units of log-likelihood."""
STACKING_CELLS, FEWEST_STACKED = 40_000, 500
"""Stacking judges by so many held-out rows × outputs, but by no fewer than so many rows."""
DISCOUNT_PENALTY = 0.5
"""The pull of the discount towards 0, in the same units."""
CENTRING_ROWS = 10_000
"""The rows of a fold whose residuals are centred on 0."""
MAP_WEIGHTS, MAP_PRIOR = (0, 0.3, 0.8, 2), (0.05, 0.1, 0.6, 0.25)
"""The weights that are tried for the map, against `Assembly.even_map_weight`, and their prior odds."""
NEARNESS_PREMIUMS = (0, 0.005, 0.02, 0.012)
"""Users who ask for few comparables want them near, so each weight is excused this share of its error.
The last is excused less, since rows that are merely near need large adjustments."""
MAP_NEIGHBOURS = 6
"""The neighbour whose distances on the map and in the embedding set that even weight."""
PRIOR_ROWS = 0.2
"""This over the number of rows is the share of each probability that is left to the classes' rates."""
FITTED_ON_HELD_OUT = 3
"""About how many free numbers stacking and stopping fit to the held-out rows. Intervals allow for them."""

# Prediction.

COMPARABLES_FOR_NUMBERS, COMPARABLES_FOR_CLASSES = 80, 128
SEARCH_AXES = 24
"""The principal axes of the embeddings that the search for comparables measures distance on."""
PLAIN_AXES_DISCOUNT = 0.2
"""How much less the plain member counts in those axes than its share would say."""
