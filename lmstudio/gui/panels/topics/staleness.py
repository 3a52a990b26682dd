"""Detection of clusterings that are stale because their corpus or the stop words changed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakSet, ref

from lmstudio.api.topics import is_stale
from lmstudio.core.comparison.requests import with_updated_metadata
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.project import Item
from lmstudio.core.topics.clustering import Clustering
from lmstudio.gui.session.workspace import Workspace
from lmstudio.gui.shell.services import Shell

_STALE_SUBTITLE = "out of date"


def get_source_corpus(workspace: Workspace, item: Item) -> Corpus | None:
    """Return the current value of the corpus that the clustering `item` was fitted to, if any."""
    source = workspace.get(item.extras.get("corpus"))
    return source.value if source else None


class StalenessTracker:
    def __init__(self, shell: Shell, on_checked: Callable[[], object]) -> None:
        self._on_checked, self._stale = on_checked, WeakSet[Clustering]()
        self._workspace, self._jobs = shell.workspace, shell.jobs
        self._checked_states: dict[str, tuple[object, ...]] = {}

    def is_stale(self, clustering: Clustering) -> bool:
        """Return the result of the last check of `clustering`."""
        return clustering in self._stale

    def check_changed_items(self) -> None:
        """Check each clustering whose value or source corpus changed since its last check."""
        for item in self._workspace.items("clustering"):
            if isinstance(item.value, Clustering) and (corpus := get_source_corpus(self._workspace, item)):
                state = ref(item.value), ref(corpus)
                initial_state = ref(item.value), ref(item.value.corpus)
                if self._checked_states.get(item.id, initial_state) != state:
                    self._checked_states[item.id] = state
                    self.check_item(item)

    def check_item(self, item: Item, **word_options: Any) -> None:
        """Check `item` against its corpus, the stop lists and `word_options`, and update its subtitle."""
        if not isinstance(clustering := item.value, Clustering):
            return
        corpus = get_source_corpus(self._workspace, item)

        def compute_staleness(_: object) -> tuple[bool, Clustering]:
            stale_result = is_stale(
                replace(clustering, options=replace(clustering.options, **word_options)), corpus
            )
            return stale_result, with_updated_metadata(clustering, corpus or clustering.corpus)

        def update_item(result: tuple[bool, Clustering]) -> None:
            (self._stale.add if result[0] else self._stale.discard)(result[1])
            current_item = self._workspace.get(item.id)
            subtitle = _STALE_SUBTITLE if result[0] else clustering.summary
            if (
                current_item
                and current_item.value is clustering
                and (current_item.subtitle, clustering) != (subtitle, result[1])
            ):
                self._workspace.update(item.id, subtitle=subtitle, value=result[1])
            self._on_checked()

        self._jobs.run(
            "Checking the topics",
            compute_staleness,
            update_item,
            # An incomplete or missing stop list is reported by the next run instead.
            on_error=lambda _: None,
            key=(self, item.id),
            items=[item.id],
            quiet=True,
        )
