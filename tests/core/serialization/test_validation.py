import re
from dataclasses import replace

import numpy as np
import pytest

from lmstudio.core.ngram.rules import Rule
from lmstudio.core.serialization.validation import (
    ValidationError,
    require_array,
    require_offsets,
    require_range,
)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"added": -1.0}, "added=-1.0, expected >= 0"),
        ({"added": np.nan}, "added=nan, expected >= 0"),
        ({"added": np.inf}, "added=inf, expected < inf"),
        ({"discounts": (0.5, 2.5)}, "discounts[1]=2.5, expected <= 2"),
        ({"lambdas": (0.5, 1.5)}, "max(lambdas)=1.5, expected <= 1"),
        ({"lambdas": (0.5, 0.5)}, "len(bucket_edges)=0, expected 1"),
    ],
)
def test_validate_names_the_class_the_field_and_the_value(changes, message):
    with pytest.raises(ValidationError, match=f"^Invalid Rule: {re.escape(message)}$"):
        replace(Rule(), **changes).validate()


def test_require_range_distinguishes_open_and_closed_bounds():
    require_range(None, "values", [0, 1], ge=0, le=1)
    require_range(None, "values", [], gt=0, lt=0)
    for bounds in ({"gt": 0}, {"lt": 1}):
        with pytest.raises(ValidationError):
            require_range(None, "values", [0, 1], **bounds)


@pytest.mark.parametrize("offsets", [[], [[0, 3]], [1, 3], [0, 2], [0, 2, 1, 3]])
def test_require_offsets_rejects_an_invalid_partition(offsets):
    require_offsets(None, "starts", np.array([0, 0, 2, 3]), 3)
    with pytest.raises(ValidationError, match="starts"):
        require_offsets(None, "starts", np.array(offsets), 3)


def test_require_array_names_the_dtype_or_the_shape():
    with pytest.raises(ValidationError, match=r"tokens\.dtype=int64, expected int32"):
        require_array(None, "tokens", np.zeros(2, np.int64), np.int32, (2,))
    with pytest.raises(ValidationError, match=r"tokens\.shape=\(2,\), expected \(3,\)"):
        require_array(None, "tokens", np.zeros(2, np.int32), np.int32, (3,))
