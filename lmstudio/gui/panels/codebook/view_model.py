"""The data that the Codebook panel displays."""

from dataclasses import dataclass
from itertools import islice

import polars as pl

from lmstudio.api.coding import find_recommended_encoder
from lmstudio.core.coding.coding import Coding
from lmstudio.core.corpus.grouping import list_grouping_columns
from lmstudio.core.corpus.metadata import find_column
from lmstudio.core.project import Item
from lmstudio.core.topics.encoder_registry import EncoderStatus
from lmstudio.gui.widgets.drilldown import ComparisonSource
from lmstudio.gui.widgets.user_text import isolate_direction

_MAX_DESCRIBED_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class CodingViewModel:
    """The value of the item `item_id`, with derived data that depends only on its corpus.

    `columns` maps each column available for comparison to its title, and `cells` maps the first titles to
    their cells. `unit` names what gets codes.
    """

    item_id: str
    coding: Coding
    columns: dict[str, str]
    cells: dict[str, pl.Series]
    unit: str
    recommended_encoder: EncoderStatus | None

    @classmethod
    def from_item(cls, item: Item) -> CodingViewModel:
        """Build the view model of `item`. Call on a worker."""
        coding: Coding = item.value
        columns = list_grouping_columns(coding.corpus)
        candidates = (find_column(coding.corpus, name) for name in columns)
        group_columns = islice((column for column in candidates if not column.dates), _MAX_DESCRIBED_COLUMNS)
        cells = {column.title: column.cells for column in group_columns}
        is_answer = coding.unit == "document" and coding.corpus.files["text_column"].is_not_null().all()
        unit = "answer" if is_answer else coding.unit
        return cls(item.id, coding, columns, cells, unit, find_recommended_encoder(coding))

    @property
    def comparison_source(self) -> ComparisonSource:
        return ComparisonSource(self.coding, self.columns, self.unit)

    def get_text(self, row: int) -> str:
        return str(self.coding.corpus.documents["text"][row])

    def describe_row(self, row: int) -> str:
        """Return the id of the document in `row`, and its values in the first columns."""
        values = (
            f"{isolate_direction(title)}: {isolate_direction(str(cells[row]))}"
            for title, cells in self.cells.items()
            if cells[row]
        )
        return " · ".join([isolate_direction(self.coding.corpus.documents["id"][row]), *values])
