"""The plugins that are used where the user names none. No other part of the registry chooses a plugin by name."""

FINDER = "frequent"
LEARNER = "gbdt"
MECHANISM = "gaussian"
BACKEND = "local"  # also sums the rows of a site, an audit and a calibration outside a fit
SITE_BACKEND = "flower"
IMPORTED_TREES = "additive"  # the fitted class that holds a forest from another library
USER_COUNT = "count"  # the statistic from which holdouts and delta are sized
SCHEDULE = "constant"  # what a bare number stands for

INTERVAL_SCORE = "absolute"  # for a scikit-learn regressor
TRAINED_INTERVAL_SCORE = "scaled"  # in a fit, where the training users can fit it
DECISION_SCORE = "threshold"
CALIBRATOR = "marginal"
CLASS_CALIBRATOR = "per_class"  # for up to `FEW_CLASSES`, so that a rare class is covered too
FEW_CLASSES = 10
