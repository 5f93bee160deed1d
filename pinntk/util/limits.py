"""Hard limits on input, set above real use so that a slip is refused at once."""

STUDY_BYTES = 10_000_000
DATA_BYTES = 200_000_000  # in one file
LINE_LENGTH = 100_000  # in a data file
COLUMNS = 2_000
CELLS = 10_000_000  # in all of a study's tables
SCATTERED_DIMENSION = 4  # of an interpolated table that is no grid

FORMULA_LENGTH = 10_000
FORMULA_NESTING = 60
FORMULA_NODES = 50_000  # with definitions and derivatives written out
FORMULA_DEPTH = 150  # with definitions and derivatives written out
STUDY_FORMULAS = 200_000  # characters in all of a study's formulas
EXPONENT = 1_000
ORDER = 8
DERIVATIVES = 20_000  # different partial derivatives of the fields

DIMENSION = 200
SHAPES = 1_000
TRIANGLES = 500_000  # in one mesh
FIELDS = 64
DEFINITIONS = 2_000
TERMS = 500
EQUATIONS = 500  # in one term
POINTS = 2_000_000  # in one term
NODES = 16_384  # along an axis of a quadrature
STUDY_POINTS = 5_000_000
STUDY_NUMBERS = 80_000_000  # coordinates and coefficients, over all points

DEPTH = 1_000
WIDTH = 1_000_000
DEGREE = 64  # of a KAN
SUBDOMAINS = 10_000
OVERLAP = 4
STEPS = 100_000_000
STAGES = 100
WINDOWS = 1_000
RUNS = 100_000  # in one sweep
