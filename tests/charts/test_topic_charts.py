import math

import numpy as np
import pytest

from lmstudio.charts.cross_table import CrossTable
from lmstudio.charts.style import PALETTE, create_figure
from lmstudio.charts.topic_charts import draw_convergence, draw_histograms
from lmstudio.core.topics.convergence import Convergence, Trace
from lmstudio.core.topics.topic_model import Topic


def create_trace(*values, search=()):
    return Trace("start", 0, values, values, (0,) * len(values), search)


def test_draw_convergence_plots_phases_on_separate_axes():
    convergence = Convergence((create_trace(search=(1, 2)), create_trace(-30, -20, search=(1, 3, 4))), 1, 10)
    em, search = create_figure(
        lambda axes: draw_convergence(axes, convergence, random_trace=create_trace(-60, -50, -45))
    ).axes
    assert [list(line.get_ydata()) for line in search.lines] == [[1, 3, 4], [1, 2]]
    assert [list(line.get_ydata()) for line in em.lines[:2]] == [[-3, -2], [-6, -5, -4.5]]
    assert convergence.get_series(convergence.traces[1], "perplexity") == pytest.approx(
        [math.exp(3), math.exp(2)]
    )
    assert convergence.describe(create_trace(-60, -45)).endswith("it took 2, and ended 2.500 lower per word.")


def test_draw_convergence_omits_search_steps_of_old_format():
    convergence = Convergence((Trace("start", 2, (-1, -9, -5, -4), (-1, -9, -5, -4), (0, 0, 0, 0)),), 0, 1)
    assert list(
        create_figure(lambda axes: draw_convergence(axes, convergence)).axes[0].lines[0].get_ydata()
    ) == [-5, -4]


def test_draw_convergence_enforces_minimum_y_range():
    convergence = Convergence((create_trace(-1000, -1000.0000001),), 0, 10)
    low, high = (
        create_figure(lambda axes: draw_convergence(axes, convergence, "objective")).axes[0].get_ylim()
    )
    assert high - low > 0.05


def test_draw_histograms_uses_topic_colors_and_counts():
    table = CrossTable("topic", (Topic(2, "a"), Topic(5, "b")), ("x", "y"), np.array([[8, 2], [0, 3]]), "")
    axes = create_figure(lambda axes: draw_histograms(axes, table)).axes[0]
    assert [text.get_text() for text in axes.texts] == ["8", "2", "3"]
    assert axes.patches[0].get_height() == pytest.approx(4 * axes.patches[1].get_height())
    assert axes.patches[0].get_height() == pytest.approx(8 / 3 * axes.patches[2].get_height())
    assert axes.patches[2].get_facecolor()[:3] == pytest.approx(
        [byte / 255 for byte in bytes.fromhex(PALETTE[4][1:])]
    )
