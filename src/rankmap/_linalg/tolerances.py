"""The thresholds that pick a numerical route. All are relative, so no scale of data is special."""

import sys

EPSILON = sys.float_info.epsilon

CENTRING_ERROR = 4 * EPSILON
"""What centring leaves of a constant, as a share of it. A column that varies less is constant."""

GRAM_RESOLUTION = 1e-8
"""An eigenvalue of a Gram matrix this far below the largest keeps half of its digits."""

SOLVE_RESOLUTION = 1e-7
"""The same for a Gram matrix that is inverted: nine digits are left in the weakest direction."""

GRAM_ROUNDING = 1e-12
"""Below this share of the largest, an eigenvalue of a Gram matrix may be rounding error alone."""

ORTHONORMAL_RESOLUTION = 1e-4
"""With no eigenvalue below this share, a Gram matrix gives vectors orthonormal to 1e-12."""

INDEPENDENT_ROWS = 1e-6
"""Rows with this share of their square outside the others' span can serve as a basis."""

CANCELLATION = 1e-13
"""A difference of sums of squares below this share of them is rounding error, and so zero."""

FEW_DIGITS = 1e-10
"""Such a difference below this share keeps too few digits, and is worked out from residuals."""

SAFE_DIFFERENCE = 1e-5
"""Such a difference above this share loses at most five digits, and is used as it is."""

WHITENING_ERROR = 100.0
"""How far whitening by a Gram matrix's factor amplifies rounding, over a stable method's."""

GRADED_COLUMNS = 1e-7
"""A column this far below the largest is in other units, and not therefore negligible."""

DOUBTFUL_RANK = 1e-13, 1e-9
"""Between these shares, an eigenvalue of a Gram matrix is neither clearly zero nor resolved."""

TIED_EIGENVALUES = 1e-9
"""Eigenvalues within this share of each other may be one that is repeated."""
