"""Edits of the displayed clustering, each run as a background job and recorded as an undo step."""

from collections.abc import Callable
from functools import partial

from lmstudio.core.arrays import IntArray
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress
from lmstudio.core.topics import editing
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.topic_model import Topic
from lmstudio.gui.panels.topics.topic_views import TopicViews
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.user_text import isolate_direction, quote_name

EditFunction = Callable[[Clustering, Progress], Clustering]

# Topic ids start at 1.
_NEW_TOPIC_ID = _TOP_LEVEL_ID = -1


class ClusteringEditor:
    def __init__(self, shell: Shell, views: TopicViews, notice: Notice) -> None:
        self._workspace, self._jobs, self._dialogs = shell.workspace, shell.jobs, shell.dialogs
        self._shell, self._views, self._explore, self._notice = shell, views, views.explore, notice

    def get_editable_clustering(self) -> Clustering | None:
        """Return the displayed clustering, or None if it differs from the workspace's or a job is changing
        it.
        """
        view_model, item = self._views.view_model, self._workspace.current("clustering")
        if view_model is None or item is None or item.value is not view_model.value:
            return None
        is_changing = any(
            item.id in job.items and job.key is not None for job in self._jobs.get_visible_jobs()
        )
        return None if is_changing else view_model.clustering

    def get_refittable_clustering(self) -> Clustering | None:
        """Return the editable clustering, or None if its documents were classified by existing topics."""
        clustering = self.get_editable_clustering()
        return clustering if clustering and clustering.origin != "classified" else None

    def get_selected_topics(self) -> list[Topic]:
        """Return the selected topics, or an empty list if the clustering is not editable."""
        return self._explore.get_selected_topics() if self.get_editable_clustering() else []

    def has_selected_documents(self) -> bool:
        table = self._explore.documents.table
        row = table.get_selected_row()
        return (
            bool(self.get_editable_clustering()) and row is not None and table.frame["topic"][row] is not None
        )

    def get_selected_ids(self, *, pinned: bool = False) -> list[str]:
        """Return the ids of the selected rows that have a topic or, if `pinned`, that are pinned."""
        frame = self._explore.documents.get_selected_rows()
        return frame.filter(frame["pinned"] if pinned else frame["topic"].is_not_null())["id"].to_list()

    def rename_topic(self) -> None:
        topic, apply_edit = self.get_selected_topics()[0], self._begin_edit("Rename Topic")
        name = self._dialogs.ask_text(
            "Rename Topic", "Its name, or nothing to name it after its words", topic.name
        )
        if name is not None and name != topic.name:
            apply_edit(lambda clustering, _: editing.rename(clustering, topic.id, name))

    def merge_topics(self) -> None:
        """Merge the selected topics into the first. If only one is selected, ask for the target."""
        ids, apply_edit = [topic.id for topic in self.get_selected_topics()], self._begin_edit("Merge Topics")
        if len(ids) == 1:
            first, others = self.get_selected_topics()[0], self.get_topic_captions()
            others = {key: text for key, text in others.items() if key not in (first.id, first.parent)}
            answer = self._dialogs.choose("Merge Topics", f"Merge {quote_name(first.name)} into", others)
            if answer is None:
                return
            ids.insert(0, answer)
        self._explore.select_topics(ids[:1])
        apply_edit(lambda clustering, progress: editing.merge(clustering, ids, progress))

    def split_topic(self) -> None:
        topic, apply_edit = self.get_selected_topics()[0], self._begin_edit("Split Topic")
        apply_edit(lambda clustering, progress: editing.split(clustering, topic.id, progress))

    def regroup_topic(self, topic_id: int, parent_id: int | None) -> None:
        """Put `topic_id` under the topic `parent_id`, or at the top level if that is None."""
        apply_edit = self._begin_edit("Regroup Topic")
        apply_edit(lambda clustering, progress: editing.regroup(clustering, topic_id, parent_id, progress))

    def ask_for_parent(self) -> None:
        """Regroup the selected topic under one that the user chooses."""
        topic, apply_edit = self.get_selected_topics()[0], self._begin_edit("Regroup Topic")
        choices = {_TOP_LEVEL_ID: "The top level"} if topic.parent else {}
        choices |= self.get_topic_captions(with_subtopics=False)
        del choices[topic.parent or topic.id]
        if answer := self._dialogs.choose("Regroup Topic", f"Put {quote_name(topic.name)} under", choices):
            parent_id = None if answer == _TOP_LEVEL_ID else answer
            apply_edit(
                lambda clustering, progress: editing.regroup(clustering, topic.id, parent_id, progress)
            )

    def has_candidate_documents(self) -> bool:
        """Return whether a search, a selection or several selected rows define a group of documents."""
        documents = self._explore.documents
        has_group = self._explore.has_selection or documents.table.get_selected_row() is not None
        return bool(has_group and documents.table.frame.height and self.get_editable_clustering())

    def create_topic(self) -> None:
        """Move the listed documents, or several selected ones, to a new topic and pin them there."""
        rows, apply_edit = self._get_candidate_rows(), self._begin_edit("Make a Topic")
        unit = self._views.view_model.unit if self._views.view_model else ""
        prompt = f"The name of a new topic for {format_count(len(rows), unit)}"
        name = " ".join((self._dialogs.ask_text("Make a Topic", prompt, self._suggest_name()) or "").split())

        def move_rows(clustering: Clustering, progress: Progress) -> Clustering:
            fitted = clustering.fitted
            if any(topic.name == name for topic in clustering.model.nodes):
                raise OptionError(f"another topic is already named {name}. Use another name")
            usable_rows = rows[fitted.histograms.is_usable[rows]]
            if not len(usable_rows):
                raise OptionError("these documents have no usable word, so they cannot form a topic")
            documents = (
                fitted.documents["id"].gather(usable_rows) if clustering.passages else usable_rows.tolist()
            )
            return editing.move(clustering, documents, name, progress)

        if name:
            apply_edit(move_rows)

    def create_code(self) -> None:
        """Add a code to the corpus's codebook, with the search as its description or the rows as examples."""
        clustering, item = self.get_editable_clustering(), self._workspace.current("clustering")
        documents, rows = self._explore.documents, self._get_candidate_rows()
        query = documents.query.subset.query if documents.query.subset else ""
        if query or documents.query.subset is None:
            # Examples are binding, so the rows of a search or a topic count only if they are selected.
            rows = documents.get_rows(min_selected=1) if documents.table.get_selected_rows() else rows[:0]
        topic = next(iter(self.get_selected_topics()), None)
        if clustering and item:
            top_words = clustering.model.get_top_words(topic.id) if topic and not len(rows) else []
            sources = clustering.passage_sources
            ids = clustering.corpus.documents["id"].gather(rows if sources is None else sources[rows])
            self._shell.go_to(
                "codebook",
                item.extras.get("corpus"),
                new_code=topic.name if topic else self._suggest_name(),
                description=query or ", ".join(entry.word for entry in top_words),
                example_ids=ids.unique(maintain_order=True).to_list(),
            )

    def _get_candidate_rows(self) -> IntArray:
        return self._explore.documents.get_rows(min_selected=2 if self._explore.documents.query.subset else 1)

    def _suggest_name(self) -> str:
        """Return the capitalized search text, or an empty string if there is no search."""
        subset = self._explore.documents.query.subset
        query = subset.query.replace('"', "") if subset else ""
        return query[:1].upper() + query[1:]

    def move_documents(self) -> None:
        """Move the selected documents, listing the first one's runner-up as the first choice."""
        ids = self.get_selected_ids()
        choices = self.get_topic_captions()
        apply_edit = self._begin_edit("Move Documents")
        runner_up = self._explore.documents.get_selected_rows()["runner_up"][0]
        choices = dict(sorted(choices.items(), key=lambda choice: choice[0] != runner_up))
        if self.get_refittable_clustering():
            choices[_NEW_TOPIC_ID] = "A new topic…"
        topic: int | str | None = self._dialogs.choose(
            "Move Documents", "Move them to, and pin them in", choices
        )
        if topic == _NEW_TOPIC_ID:
            topic = " ".join((self._dialogs.ask_text("New Topic", "Its name") or "").split())
        if topic:
            apply_edit(lambda clustering, progress: editing.move(clustering, ids, topic, progress))

    def pin_documents(self) -> None:
        rows = self._explore.documents.get_selected_rows().drop_nulls("topic")
        apply_edit = self._begin_edit("Pin Documents")
        topic_ids = dict(rows["id", "topic"].iter_rows())
        apply_edit(lambda clustering, progress: editing.pin(clustering, topic_ids, progress))

    def unpin_documents(self) -> None:
        ids, apply_edit = self.get_selected_ids(pinned=True), self._begin_edit("Unpin Documents")
        apply_edit(lambda clustering, _: editing.unpin(clustering, ids))

    def ignore_word(self, word: str = "") -> None:
        """Remove `word` from the clustering's vocabulary, asking for one if `word` is empty."""
        apply_edit, selected = self._begin_edit("Ignore a Word"), self._explore.details.get_selected_word()
        if (
            word := word
            or (self._dialogs.ask_text("Ignore a Word", "Leave out the word", selected) or "").strip()
        ):
            apply_edit(lambda clustering, progress: editing.ignore_word(clustering, word, progress))

    def store_clustering(
        self, item_id: str, undo_text: str, clustering: Clustering, previous: Clustering | None = None
    ) -> None:
        """Store `clustering` in item `item_id`, unless an undo has replaced the value `previous`."""
        item = self._workspace.get(item_id)
        if item is None or (previous is not None and item.value is not previous):
            return
        # The name includes the topic count, as in "bbc, 5 topics", which an edit can change.
        name = item.name.replace(item.value.title, clustering.title, 1)
        self._workspace.update(
            item_id, undo=undo_text, value=clustering, name=name, subtitle=clustering.summary
        )

    def get_topic_captions(self, *, with_subtopics: bool = True) -> dict[int, str]:
        """Map each topic's id to its caption, each followed by its indented subtopics."""
        if (view_model := self._views.view_model) is None:
            return {}
        model = view_model.model
        return {
            node.id: f"{'    ' * bool(node.parent)}{node.id}. {isolate_direction(node.name)}"
            for topic in model.topics
            for node in (topic, *(model.get_subtopics(topic.id) if with_subtopics else ()))
        }

    def _begin_edit(self, undo_text: str) -> Callable[[EditFunction], None]:
        """Return a function that applies an edit to the displayed clustering as `undo_text`.

        The clustering is bound now, because a run can finish and replace it while a dialog is open.
        """
        clustering, view_model = self.get_editable_clustering(), self._views.view_model

        def apply_edit(edit: EditFunction) -> None:
            if clustering and view_model:
                self._notice.clear()
                self._jobs.run(
                    undo_text,
                    partial(edit, clustering),
                    partial(self.store_clustering, view_model.item_id, undo_text, previous=clustering),
                    on_error=self._notice.show_error,
                    key=self,
                    items=[view_model.item_id],
                )

        return apply_edit
