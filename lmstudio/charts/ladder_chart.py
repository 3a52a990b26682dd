"""Image export of the ladder that explains a word's probability."""

from typing import TYPE_CHECKING

from lmstudio.charts.typeset.block_layout import BlockTypesetter
from lmstudio.charts.typeset.matplotlib_backend import measure_figure_text, render_figure
from lmstudio.core.explanation.ladder import Ladder
from lmstudio.core.explanation.ladder_layout import layout_ladder
from lmstudio.core.notation.nodes import Prose, Stack, Styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In ems.
_WIDTH, _MARGIN = 50.0, 1.0


def create_ladder_figure(ladder: Ladder) -> Figure:
    title = Styled(Prose(f"Why {ladder.heading} = {ladder.probability}"), bold=True, size=1.1)
    box = BlockTypesetter(measure_figure_text).layout_block(Stack((title, layout_ladder(ladder))), _WIDTH)
    return render_figure(box.render(_MARGIN, _MARGIN), box.width + 2 * _MARGIN, box.height + 2 * _MARGIN)
