"""The dtypes of text and of integers with gaps, which are the same whatever a column was read from."""

from typing import Any

import numpy as np
import pandas as pd

LARGEST_EXACT_FLOAT = 2**53
TEXT_DTYPE = pd.Series([""]).dtype


def texts(cells: Any) -> Any:
    """Text in the dtype that this version of pandas gives to text."""
    try:
        return pd.Series(cells, dtype=TEXT_DTYPE, copy=False)
    except UnicodeEncodeError:
        # Arrow's strings can't hold what wasn't UTF-8.
        return pd.Series(cells, dtype=object, copy=False)


def with_gaps(integers: Any, missing: Any, exact: bool) -> Any:
    if not missing.any():
        return integers
    if exact or not fit_floats(integers):
        return pd.arrays.IntegerArray(integers, missing)
    return np.where(missing, np.nan, integers)


def fit_floats(integers: Any) -> bool:
    return bool(integers.min() >= -LARGEST_EXACT_FLOAT and integers.max() <= LARGEST_EXACT_FLOAT)
