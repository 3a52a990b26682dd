"""The convergence chart of a coding's EM."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lmstudio.charts.style import get_axes_theme
from lmstudio.core.coding.coding import Coding

CONVERGENCE_CAPTION = (
    "EM starts from the codes' names and finds each document's main code. If a document may have several "
    "codes, a second EM finds the threshold between present and absent codes. Higher is better."
)


def draw_coding_convergence(axes: Axes, coding: Coding) -> None:
    """Plot the objective of each EM stage over its iterations, side by side."""
    theme, convergence = get_axes_theme(axes), coding.convergence
    stages = [(axes, "Main code", "Leave-one-out fit", convergence.main_code)]
    if convergence.threshold and (subplot_spec := axes.get_subplotspec()):
        grid = subplot_spec.subgridspec(1, 2, wspace=0.06)
        axes.set_subplotspec(grid[0])
        second_axes = axes.figure.add_subplot(grid[1], facecolor=theme.card, frame_on=False, axisbelow=True)
        second_axes.grid(axis="y", color=theme.line, linewidth=0.7)
        stages.append((second_axes, "Threshold", "Log-likelihood", convergence.threshold))
    for stage_axes, title, measure, values in stages:
        stage_axes.plot(range(1, len(values) + 1), values, color=theme.accent, lw=2, marker="o", ms=3)
        stage_axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        stage_axes.tick_params(colors=theme.muted, length=0, labelsize=9)
        stage_axes.set_title(title, color=theme.text, fontsize=10, loc="left")
        stage_axes.set_xlabel("iteration", color=theme.muted, fontsize=9)
        stage_axes.set_ylabel(measure, color=theme.muted, fontsize=9)
