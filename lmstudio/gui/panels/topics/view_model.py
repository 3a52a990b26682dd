"""The data that the Topics panel displays."""

from dataclasses import dataclass, field

from lmstudio.api.topics import get_missing_encoder, get_recommended_encoder
from lmstudio.charts.cross_table import CrossTable, build_label_table
from lmstudio.core.comparison.group_comparison import get_unit
from lmstudio.core.corpus.grouping import list_grouping_columns
from lmstudio.core.project import Item
from lmstudio.core.topics.clustering import Clustering, Level
from lmstudio.core.topics.encoder_registry import EncoderStatus
from lmstudio.core.topics.topic_model import TopicModel
from lmstudio.gui.widgets.drilldown import ComparisonSource


@dataclass(frozen=True, eq=False)
class TopicsViewModel:
    """A clustering, or a topic model loaded without documents, with derived data for display.

    `columns` maps each column available for comparison to its title. `unit` names what is assigned a topic.
    `missing_encoder` is required by the model but not installed, and `recommended_encoder` would improve the
    topics.
    """

    item_id: str
    model: TopicModel
    missing_encoder: EncoderStatus | None
    clustering: Clustering | None = None
    columns: dict[str, str] = field(default_factory=dict)
    label_table: CrossTable | None = None
    unit: str = "document"
    recommended_encoder: EncoderStatus | None = None

    @classmethod
    def from_item(cls, item: Item) -> TopicsViewModel:
        """Build the view model of `item`. Call on a worker: a loaded clustering scores its documents here."""
        if not isinstance(clustering := item.value, Clustering):
            return cls(item.id, item.value, get_missing_encoder(item.value))
        _ = clustering.perplexity, clustering.stability, clustering.fitted.documents
        return cls(
            item.id,
            clustering.model,
            get_missing_encoder(clustering.model),
            clustering,
            list_grouping_columns(clustering.corpus),
            build_label_table(clustering),
            get_unit(clustering),
            get_recommended_encoder(clustering),
        )

    @property
    def value(self) -> Clustering | TopicModel:
        return self.clustering or self.model

    def get_comparison_source(self, level: Level) -> ComparisonSource | None:
        clustering = self.clustering
        return ComparisonSource(clustering.at_level(level), self.columns, self.unit) if clustering else None

    @property
    def fitted(self) -> Clustering | None:
        """The clustering of the passages if the documents were split, and otherwise of the documents."""
        return self.clustering.fitted if self.clustering else None
