"""Hard limits on input, set above real use so that a slip is refused at once."""

STUDY_BYTES = 10_000_000
DATA_BYTES = 200_000_000  # in one file
LINE_LENGTH = 100_000
COLUMNS = 2_000
CELLS = 10_000_000  # in all of a study's tables
SCATTERED_DIMENSION = 4  # of an interpolated table that is no grid
FORMULA_LENGTH = 10_000
FORMULA_NESTING = 60
FORMULA_NODES = 50_000  # with definitions and derivatives written out
EXPONENT = 1_000
ORDER = 8
DIMENSION = 200
FIELDS = 64
POINTS = 2_000_000  # in one term
DEPTH = 1_000
WIDTH = 1_000_000
STEPS = 100_000_000
RUNS = 100_000  # in one sweep
