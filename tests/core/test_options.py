import inspect
from dataclasses import dataclass

import numpy as np
import pytest
from support.small_models import FOUR_LINES

import lmstudio
from lmstudio.core.errors import OptionError
from lmstudio.core.options import Settings, expand_signature, option


@pytest.mark.parametrize(
    "options",
    [
        {"keep_case": 1},
        {"markers": 0},
        {"keep_points": np.True_},
        {"min_count": np.int64(1), "cutoffs": np.array([1, 2])},
        {"cutoffs": "1,2"},
        {"method": "absolute", "discount": np.float32(0.5)},
    ],
)
def test_coerced_option_value_survives_save_and_load(options, tmp_path):
    model = lmstudio.train(lmstudio.from_texts(FOUR_LINES), **options)
    lmstudio.export(model, tmp_path / "m.lmmodel")
    assert lmstudio.explain(tmp_path / "m.lmmodel", "a b e") == lmstudio.explain(model, "a b e")


@pytest.mark.parametrize("options", [{"keep_case": "no"}, {"markers": None}, {"keep_case": 2}])
def test_boolean_option_rejects_other_values(options):
    with pytest.raises(OptionError, match="True or False"):
        lmstudio.train(lmstudio.from_texts(FOUR_LINES), **options)


def test_expand_signature_adds_options_to_signature_and_docstring():
    @dataclass(frozen=True)
    class Sizes(Settings):
        width: int = option(3, "How wide.")
        text: str = option("", "Hidden by the function's own.")

    @expand_signature(Sizes)
    def draw(text, **options):
        """Draw it."""

    assert str(inspect.signature(draw)) == "(text, *, width: int = 3)"
    assert draw.__doc__ == "Draw it.\n\nwidth: How wide."
