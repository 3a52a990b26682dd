"""Jobs that produce a clustering (cluster, sweep, learn and classify)."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from lmstudio.api import topics
from lmstudio.core.comparison.document_query import Subset, find_changed_documents
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import LmstudioError, OptionError
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.encoder_registry import MissingEncoderError
from lmstudio.core.topics.search.sweep import Sweep
from lmstudio.core.topics.topic_options import WordOptions
from lmstudio.core.topics.training import PartialClustering, TooFewDocumentsError
from lmstudio.gui.panels.topics.clustering_editor import ClusteringEditor
from lmstudio.gui.panels.topics.settings import RunSettings
from lmstudio.gui.panels.topics.staleness import get_source_corpus
from lmstudio.gui.panels.topics.topic_views import Page, TopicViews
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.encoder_notice import EncoderNotice
from lmstudio.gui.widgets.notice import Notice

JobFunction = Callable[[Progress], Any]


def can_find_new_topics(clustering: Clustering) -> bool:
    """Return whether `clustering` was classified by a model that can detect new topics, and is unedited."""
    thresholds = clustering.model.outlier_thresholds
    return (
        clustering.origin == "classified" and bool(thresholds and thresholds.medians) and not clustering.edits
    )


class RunController:
    """Runs one clustering job at a time. Methods that read the options raise OptionError if one is
    invalid.
    """

    def __init__(
        self, shell: Shell, views: TopicViews, settings: RunSettings, editor: ClusteringEditor, notice: Notice
    ) -> None:
        self._shell, self._workspace, self._jobs = shell, shell.workspace, shell.jobs
        self._views, self._fit_view, self._settings = views, views.fit, settings
        self._editor, self._notice = editor, notice
        self.encoder_notice = EncoderNotice(shell.jobs)
        self._partial_result: PartialClustering | Sweep | None = None
        self._on_done: Callable[[Any], object] | None = None
        self._item_id = ""
        # For each result of `rerun_clustering`, the documents that it added or moved.
        self.changed_documents = WeakKeyDictionary[Clustering, Subset]()
        # The last sweep of each corpus and its options. A run with equal options reuses the sweep.
        self._sweep_cache = WeakKeyDictionary[Corpus, tuple[dict[str, Any], Sweep]]()

    @property
    def is_running(self) -> bool:
        return self._jobs.is_running(self)

    def get_available_corpus(self) -> Item | None:
        """Return the current corpus, or None while a run is in progress."""
        return None if self.is_running else self._workspace.current("corpus")

    def cluster_corpus(self) -> None:
        if item := self.get_available_corpus():
            k, options = self._settings.get_topic_count(), self._settings.get_options()
            sweep_options, sweep = self._sweep_cache.get(item.value, (None, None))

            def fit_clustering(progress: Progress) -> Clustering:
                clustering = topics.cluster(item.value, k, progress=progress, **options)
                return clustering.with_fields(sweep=sweep) if k and sweep_options == options else clustering

            self._show_progress_chart(sweep=k is None)
            self._start_job(
                "Clustering",
                fit_clustering,
                partial(self._add_clustering, corpus_id=item.id),
                item.id,
                self.cluster_corpus,
            )

    def suggest_topic_count(self) -> None:
        def store_sweep(corpus: Corpus, sweep: Sweep) -> None:
            self._sweep_cache[corpus] = options, sweep
            if self._is_run_visible():
                self._apply_suggestion(sweep)
                self._shell.show_status(
                    f"The evidence is best for {sweep.suggested} topics. Press Cluster to find them"
                )

        if item := self.get_available_corpus():
            options = self._settings.get_options()
            work = partial(topics.suggest_topics, item.value, **options)
            self._show_progress_chart(sweep=True)
            title, on_done = "Weighing numbers of topics", partial(store_sweep, item.value)
            self._start_job(
                title, lambda progress: work(progress=progress), on_done, item.id, self.suggest_topic_count
            )

    def learn_from_labels(self) -> None:
        if item := self.get_available_corpus():
            options = self._settings.get_options()
            work = partial(
                topics.learn, item.value, **{field.name: options[field.name] for field in fields(WordOptions)}
            )
            title, on_done = "Learning from labels", partial(self._add_clustering, corpus_id=item.id)
            self._start_job(
                title, lambda progress: work(progress=progress), on_done, item.id, self.learn_from_labels
            )

    def rerun_clustering(self) -> None:
        """Refit the current clustering in place, with the current options and corpus, as an undo step."""
        clustering, item = self._editor.get_refittable_clustering(), self._workspace.current("clustering")
        if clustering and item and not self.is_running:
            corpus, options = get_source_corpus(self._workspace, item), self._settings.get_options()

            def refit(progress: Progress) -> Clustering:
                result = topics.run_again(clustering, corpus=corpus, progress=progress, **options)
                self.changed_documents[result] = find_changed_documents(clustering, result)
                return result

            on_done = partial(self._editor.store_clustering, item.id, "Run Again")
            self._start_job("Clustering again", refit, on_done, item.id, self.rerun_clustering)

    def restart_clustering(self, item_id: str) -> None:
        """Cluster the corpus of item `item_id` from scratch, and add the result as a new item."""
        item = self._workspace.get(item_id)
        if item and (source := self._workspace.get(item.extras.get("corpus"))):
            self._workspace.set_current(source.id)
            self.run_action(self.learn_from_labels if item.value.origin == "learnt" else self.cluster_corpus)

    def classify_source(self, source: Source | None, corpus_id: str = "", **options: str) -> None:
        def handle_error(error: LmstudioError) -> None:
            if answer := self._shell.dialogs.resolve_ambiguity(error, "Classify"):
                self.classify_source(source, corpus_id, **options | answer)
            else:
                self._show_error(corpus_id, lambda: self.classify_source(source, corpus_id, **options), error)

        if source and (item := self._choose_classifier()):
            self._notice.clear()
            self._jobs.run(
                "Classifying",
                lambda progress: topics.classify(item.value, source, progress=progress, **options),
                partial(self._add_clustering, corpus_id=corpus_id),
                on_error=handle_error,
                items=[item.id, corpus_id],
            )

    def find_new_topics(self) -> None:
        """Group the classified documents that fit none of the topics into new ones, as an undo step."""
        clustering, item = self._editor.get_editable_clustering(), self._workspace.current("clustering")
        if not (clustering and item):
            return

        def store_result(result: Clustering) -> None:
            if len(result.topics) > len(clustering.topics):
                self._editor.store_clustering(item.id, "Find New Topics", result, clustering)
            else:
                self._notice.show_hint("No group of these documents stands apart from the existing topics.")

        self._jobs.run(
            "Finding new topics",
            lambda progress: topics.find_new_topics(clustering.model, clustering.corpus, progress=progress),
            store_result,
            on_error=partial(self._show_error, "", self.find_new_topics),
            key=self._editor,
            items=[item.id],
        )

    def classify_text(self, text: str) -> None:
        if item := self._choose_classifier():
            explore = self._views.explore
            self._views.show_page(Page.EXPLORE)
            explore.documents.table.select_row(None)
            explore.show_details(explore.attribution)
            on_error = partial(self._show_error, "", lambda: self.classify_text(text))
            explore.attribution.show_text(topics.as_topic_model(item.value), text, on_error)

    def stop_run(self) -> None:
        """Stop the run and, unlike Cancel, keep its best partial result."""
        partial_result, on_done, item_id = self._partial_result, self._on_done, self._item_id
        self._jobs.cancel_key(self)
        if isinstance(partial_result, PartialClustering) and on_done:
            self._start_job(
                "Keeping the best so far", partial_result.finalize, on_done, item_id, self.cluster_corpus
            )
            self._partial_result = partial_result
        elif isinstance(partial_result, Sweep) and self._is_run_visible():
            self._apply_suggestion(partial_result)
            hint = f"Stopped early. So far, the evidence is best for {partial_result.suggested} topics."
            self._notice.show_hint(hint, "Find them", partial(self.run_action, self.cluster_corpus))
        else:
            self._shell.show_status("Stopped before there was a result")

    def run_action(self, action: Callable[[], object]) -> None:
        """Call `action`, and show any OptionError in the notice."""
        try:
            action()
        except OptionError as error:
            self._notice.show_error(error)

    def clear_interim(self) -> None:
        """Remove the live chart of a run on a corpus that is no longer selected."""
        self._fit_view.convergence.show_live(None)
        self._views.restore_page()

    def _choose_classifier(self) -> Item | None:
        """Return the current clustering, or else one of another corpus, asking if there are several."""
        items = self._workspace.items("clustering")[::-1]
        if (current := self._workspace.current("clustering")) or len(items) < 2:
            return current or next(iter(items), None)
        names = {item.id: item.name for item in items}
        return self._workspace.get(self._shell.dialogs.choose("Classify", "Use the topics of", names))

    def _is_run_visible(self) -> bool:
        """Return whether the corpus or clustering that the last run started from is still selected."""
        item = self._workspace.get(self._item_id)
        return item is not None and self._workspace.current(item.kind) is item

    def _show_progress_chart(self, *, sweep: bool) -> None:
        """Show the sweep chart if `sweep`, and otherwise the convergence chart."""
        self._views.show_fit_tab(self._fit_view.sweep if sweep else self._fit_view.convergence)
        if sweep:
            self._fit_view.sweep.show_waiting()

    def _apply_suggestion(self, sweep: Sweep) -> None:
        self._settings.topic_count.setValue(sweep.suggested)
        self._views.show_fit_tab(self._fit_view.sweep)
        self._fit_view.sweep.show_sweep(sweep)

    def _start_job(
        self,
        title: str,
        work: JobFunction,
        on_done: Callable[[Any], object],
        item_id: str,
        retry: Callable[[], None],
    ) -> None:
        self._on_done, self._item_id = on_done, item_id
        self._notice.clear()
        self._jobs.run(
            title,
            work,
            on_done,
            on_partial=self._show_partial_result,
            on_error=partial(self._show_error, item_id, retry),
            on_cancelled=self._restore_view,
            on_end=self._on_job_ended,
            key=self,
            items=[item_id],
        )

    def _show_partial_result(self, partial_result: object) -> None:
        if not isinstance(partial_result, Sweep | PartialClustering):
            return
        previous, self._partial_result = self._partial_result, partial_result
        if not self._is_run_visible():
            return
        if isinstance(partial_result, Sweep):
            self._fit_view.sweep.show_sweep(partial_result)
        else:
            if not isinstance(previous, PartialClustering):
                self._fit_view.tabs.setCurrentWidget(self._fit_view.convergence)
            self._fit_view.convergence.show_live(partial_result.convergence)

    def _restore_view(self) -> None:
        self._fit_view.show_result_sweep(self._views.view_model)
        self._views.restore_page()

    def _on_job_ended(self) -> None:
        self._partial_result = self._on_done = None
        self._fit_view.convergence.show_live(None)

    def _add_clustering(self, clustering: Clustering, corpus_id: str) -> None:
        # A run that ends after another corpus was selected must not change the selection.
        select = clustering.origin == "classified" or self._is_run_visible()
        if select:
            self._fit_view.tabs.setCurrentWidget(self._fit_view.convergence)
            self._views.restore_page()
            if clustering.validation:
                self._views.show_page(Page.FIT)
        extras = {"corpus": corpus_id}
        self._workspace.add(
            "clustering", clustering.title, clustering, clustering.summary, extras, select=select
        )

    def _show_error(self, corpus_id: str, retry: Callable[[], None], error: LmstudioError) -> None:
        self._restore_view()
        if isinstance(error, MissingEncoderError):
            self.encoder_notice.show_required(error.status, partial(self.run_action, retry))
        elif isinstance(error, TooFewDocumentsError) and error.suggested_options:
            words = error.suggested_options.get("passage_words")
            action_text = f"Split into passages of {words} words" if words else "Take each line as a document"
            self._notice.show_error(
                error, action_text, partial(self._split_and_cluster, corpus_id, error.suggested_options)
            )
        else:
            self._notice.show_error(error)

    def _split_and_cluster(self, corpus_id: str, split_options: dict[str, Any]) -> None:
        """Add a copy of corpus `corpus_id` split by `split_options`, and cluster the copy."""
        if (item := self._workspace.get(corpus_id)) is None or item.kind != "corpus":
            return

        topic_count = self._settings.topic_count.value()

        def add_and_cluster(split_corpus: Corpus) -> None:
            name = f"{item.name}, in {'passages' if 'passage_words' in split_options else 'lines'}"
            self._workspace.add("corpus", name, split_corpus, split_corpus.summary)
            # Activating the panel resets the number of topics for the new corpus.
            self._shell.go_to("topics")
            self._settings.topic_count.setValue(topic_count)
            self.run_action(self.cluster_corpus)

        self._jobs.run(
            "Splitting the documents",
            lambda progress: read_corpus(item.value, progress=progress, **split_options),
            add_and_cluster,
            items=[corpus_id],
        )
