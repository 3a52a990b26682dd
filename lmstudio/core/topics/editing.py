"""Edit operations on a clustering. Each returns a new object, so undo only needs the previous one.

If documents were split, an edit applies to the passages and is then propagated to the documents.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.tokenization.forms import normalize_for_matching
from lmstudio.core.topics.clustering import Clustering, get_document_row
from lmstudio.core.topics.fitting import fit_mixture
from lmstudio.core.topics.mixture import NO_TOPIC, estimate_mixture
from lmstudio.core.topics.naming import name_topics
from lmstudio.core.topics.passage_aggregation import propagate_to_documents
from lmstudio.core.topics.topic_model import Topic, TopicModel, list_leaves, partition_nodes
from lmstudio.core.topics.topic_options import TopicOptions, check_topic_count
from lmstudio.core.topics.word_selection import match_words

# A generated name is replaced if a topic gains or loses more than this fraction of its documents.
_RENAMING_FRACTION = 0.3


def rename(clustering: Clustering, topic: int | str, name: str) -> Clustering:
    """Set the name of a topic or subtopic. A blank `name` restores a generated name."""
    model, fitted = clustering.model, clustering.fitted
    target, name = model.get_topic(topic), " ".join(name.split())
    if any(other.name == name and other is not target for other in model.nodes):
        raise OptionError(f"another topic is already named {name}. Merge the two, or use another name")
    model = model.map_nodes(
        lambda node: replace(node, name=name, has_user_name=bool(name)) if node is target else node
    )
    edited = replace(fitted, model=name_topics(model, fitted.corpus, fitted.leaf_assignments))
    return propagate_to_documents(clustering, edited.precompute_documents(fitted.histograms))


def merge(
    clustering: Clustering, topics: Iterable[int | str], progress: Progress = ignore_progress
) -> Clustering:
    """Merge `topics`, of either level, into the first of them, which keeps its id.

    If the first is a topic and any of them has subtopics, the others become its subtopics. Merging a topic
    with its own subtopics removes those. Other assignments are unchanged.
    """
    model = clustering.model
    selected = list(dict.fromkeys(map(model.get_topic, topics)))
    if len(selected) < 2:
        raise OptionError("merging takes two topics or more")
    target, *others = selected
    note = f"Merged topics {', '.join(str(topic.id) for topic in selected)}."
    leaves = [model.leaves[index] for topic in selected for index in model.get_leaf_indices(topic.id)]
    if (
        target.parent is None
        and not set(leaves) <= set(selected)
        and all(other.parent != target.id for other in others)
    ):
        return _reparent(clustering, leaves, target, note, progress)
    target_id = leaves[0].id
    nodes = [
        node.without_generated_name() if node.id == target_id else node
        for node in model.nodes
        if node.id == target_id or node not in leaves
    ]
    return _restructure(clustering, nodes, {leaf.id: target_id for leaf in leaves}, note, progress)


def regroup(
    clustering: Clustering, topic: int | str, parent: int | str | None, progress: Progress = ignore_progress
) -> Clustering:
    """Make `topic` a subtopic of `parent`, or a top-level topic if `parent` is None.

    If `topic` has subtopics, they move instead. A subtopic as `parent` stands for its own topic.
    """
    model = clustering.model
    source = model.get_topic(topic)
    if parent is None:
        if source.parent is None:
            raise OptionError(f"{source.name} is already a top-level topic")
        nodes = [*(node for node in model.nodes if node is not source), replace(source, parent=None)]
        return _restructure(clustering, nodes, {}, f"Made subtopic {source.id} a topic.", progress)
    target = model.get_topic(model.get_topic(parent).parent or parent)
    if target.id in (source.id, source.parent):
        raise OptionError(f"the documents of {source.name} are already in {target.name}")
    leaves = [model.leaves[index] for index in model.get_leaf_indices(source.id)]
    return _reparent(clustering, leaves, target, f"Put topic {source.id} under topic {target.id}.", progress)


def split(clustering: Clustering, topic: int | str, progress: Progress = ignore_progress) -> Clustering:
    """Split `topic` into two subtopics, or its largest subtopic in two. No document changes its topic.

    Of a subtopic's halves, the one with the pinned documents, or else the larger one, keeps the id.
    """
    _require_trained_topics(clustering, "split a topic")
    model, fitted = clustering.model, clustering.fitted
    leaf_index = max(model.get_leaf_indices(topic), key=lambda index: fitted.finest.sizes[index])
    leaf = model.leaves[leaf_index]
    rows = np.flatnonzero((fitted.leaf_assignments == leaf_index) & (fitted.histograms.lengths > 0))
    pinned = fitted.pinned[rows] & ~fitted.pinned[rows].all()
    halves: IntArray = np.zeros(len(rows), np.int64)
    if len(rows) > 1:
        topic_histograms = fitted.histograms.select_rows(rows)
        options, pins = TopicOptions(seed=fitted.options.seed), np.where(pinned, 0, NO_TOPIC)
        halves = fit_mixture(
            topic_histograms.select_words(topic_histograms.word_totals > 0),
            2,
            options,
            pins,
            create_subrange(progress, 0, 0.8),
        ).assignments
    if len(set(halves.tolist())) < 2:
        raise OptionError(f"the documents of {leaf.name} are too few or too alike to split")
    leaf_ids, new_id = _get_leaf_ids(fitted), _allocate_id(model)
    nodes = [node.without_generated_name() if node is leaf and leaf.parent else node for node in model.nodes]
    if leaf.parent is None:
        nodes.append(Topic(new_id, parent=leaf.id, is_new=leaf.is_new))
        leaf_ids[leaf_ids == leaf.id], new_id = new_id, new_id + 1
    nodes.append(
        Topic(
            new_id,
            parent=leaf.parent or leaf.id,
            is_new=leaf.is_new,
            is_edited=bool(leaf.parent) and leaf.is_edited,
        )
    )
    leaf_ids[rows[halves != (0 if pinned.any() else np.bincount(halves).argmax())]] = new_id
    note = f"Split topic {leaf.id}."
    return _reassign(clustering, nodes, leaf_ids, fitted.pinned, note, create_subrange(progress, 0.8, 1))


def move(
    clustering: Clustering,
    documents: Iterable[int | str],
    topic: int | str,
    progress: Progress = ignore_progress,
) -> Clustering:
    """Assign and pin `documents`, or passages by id, to `topic`. An unknown name creates a topic.

    In a topic with subtopics, each document that is not there yet goes to its most probable one.
    """
    model, fitted = clustering.model, clustering.fitted
    row_groups = [rows[fitted.histograms.is_usable[rows]] for rows in _resolve_rows(clustering, documents)]
    if not all(map(len, row_groups)):
        raise OptionError("a document with no usable word cannot be put in a topic")
    rows = np.unique(np.concatenate([np.empty(0, np.int64), *row_groups]))
    nodes, leaf_ids, pinned = model.nodes, _get_leaf_ids(fitted), fitted.pinned.copy()
    if isinstance(topic, str) and topic.strip() and all(node.name != topic for node in nodes):
        _require_trained_topics(clustering, "add a topic")
        target = Topic(_allocate_id(model), topic, has_user_name=True)
        nodes, leaf_ids[rows] = (*nodes, target), target.id
    else:
        target, indices = model.get_topic(topic), model.get_leaf_indices(topic)
        moved_rows = rows[~np.isin(fitted.leaf_assignments[rows], indices)]
        log_joint = model.finest.mixture.compute_log_joint(fitted.histograms.select_rows(moved_rows))
        leaf_ids[moved_rows] = [
            model.leaves[index].id for index in indices[log_joint[:, indices].argmax(axis=1)]
        ]
    pinned[rows] = True
    count_text = format_count(len(rows), "passage" if clustering.passages else "document")
    return _reassign(
        clustering, nodes, leaf_ids, pinned, f"Pinned {count_text} to topic {target.id}.", progress
    )


def pin(
    clustering: Clustering, topic_ids: Mapping[str, int], progress: Progress = ignore_progress
) -> Clustering:
    """Pin each document or passage in `topic_ids` to the topic that it maps to."""
    documents_by_topic: dict[int, list[str]] = {}
    for document_id, topic_id in topic_ids.items():
        documents_by_topic.setdefault(topic_id, []).append(document_id)
    for topic_id, document_ids in documents_by_topic.items():
        clustering = move(clustering, document_ids, topic_id, progress)
    return clustering


def unpin(clustering: Clustering, documents: Iterable[int | str]) -> Clustering:
    """Unpin `documents`. Their assignments are unchanged until the next run."""
    fitted = clustering.fitted
    pinned = fitted.pinned.copy()
    for rows in _resolve_rows(clustering, documents):
        pinned[rows] = False
    return propagate_to_documents(
        clustering, replace(fitted, pinned=pinned).precompute_documents(fitted.histograms)
    )


def ignore_word(clustering: Clustering, word: str, progress: Progress = ignore_progress) -> Clustering:
    """Remove all forms of `word` from the model and from later runs.

    An unpinned document is reassigned if the removal changes its most probable topic.
    """
    fitted, model, word = clustering.fitted, clustering.model, word.strip()
    forms = model.forms.forms if model.forms else model.vocabulary
    rows = model.lookup_rows(forms)[match_words(normalize_for_matching(forms.words), [word])]
    is_retained = ~np.isin(np.arange(len(model.mixture.word_counts)), rows)
    if is_retained.all() or not is_retained.any():
        raise OptionError(
            f"{word} is {'not a' if is_retained.all() else 'the only'} word that these topics use"
        )
    reduced_model, histograms = model.select_words(is_retained), fitted.histograms.select_words(is_retained)
    before = model.finest.mixture.compute_log_joint(fitted.histograms, create_subrange(progress, 0, 0.3))
    after = reduced_model.finest.mixture.compute_log_joint(histograms, create_subrange(progress, 0.3, 0.6))
    leaves, best_leaves = fitted.leaf_assignments, after.argmax(axis=1)
    is_unchanged = fitted.pinned | (before.argmax(axis=1) == best_leaves) | (leaves == NO_TOPIC)
    leaves = np.where(histograms.is_usable, np.where(is_unchanged, leaves, best_leaves), NO_TOPIC)
    edited = fitted.with_leaves(
        name_topics(reduced_model, fitted.corpus, leaves),
        leaves,
        pinned=fitted.pinned & histograms.is_usable,
        options=replace(fitted.options, ignore=(*fitted.options.ignore, word)),
        stop_words=tuple(sorted({*fitted.stop_words, *normalize_for_matching([word])})),
        edits=(*fitted.edits, f"Ignored the word {word}."),
    )
    return propagate_to_documents(
        clustering, edited.precompute_documents(histograms, create_subrange(progress, 0.6, 1))
    )


def _reparent(
    clustering: Clustering, leaves: Sequence[Topic], target: Topic, note: str, progress: Progress
) -> Clustering:
    """Make `leaves` subtopics of `target`. If it had none, its own documents become a subtopic too."""
    model, moved_leaves = clustering.model, [leaf for leaf in dict.fromkeys(leaves) if leaf is not target]
    nodes, new_leaf_ids = [node for node in model.nodes if node not in moved_leaves], {}
    if target in model.leaves:
        new_leaf_ids[target.id] = _allocate_id(model)
        nodes.append(Topic(new_leaf_ids[target.id], parent=target.id, is_new=target.is_new))
    nodes += [replace(leaf, parent=target.id, is_edited=True) for leaf in moved_leaves]
    return _restructure(clustering, nodes, new_leaf_ids, note, progress)


def _restructure(
    clustering: Clustering,
    nodes: Sequence[Topic],
    new_leaf_ids: Mapping[int, int],
    note: str,
    progress: Progress,
) -> Clustering:
    """Return `clustering` with the tree `nodes`. `new_leaf_ids` maps removed leaves to their successors.

    A topic that lost all its subtopics is removed, and an only subtopic is replaced by its topic.
    """
    model, fitted = clustering.model, clustering.fitted
    child_counts = Counter(node.parent for node in nodes if node.parent)
    only_children = {node.id: node.parent for node in nodes if node.parent and child_counts[node.parent] == 1}
    leaf_ids = [new_leaf_ids.get(leaf.id, leaf.id) for leaf in model.leaves]
    leaf_ids = [only_children.get(leaf_id, leaf_id) for leaf_id in leaf_ids]
    nodes = [node for node in nodes if node.id in leaf_ids or node.id in child_counts]
    new_indices = _index_leaves(nodes, np.array([*leaf_ids, NO_TOPIC]))
    model = model.with_tree(nodes, model.finest.mixture.map_topics(new_indices[:-1]))
    return _finish_edit(
        clustering, model, new_indices[fitted.leaf_assignments], fitted.pinned, note, progress
    )


def _reassign(
    clustering: Clustering,
    nodes: Sequence[Topic],
    leaf_ids: IntArray,
    pinned: BoolArray,
    note: str,
    progress: Progress,
) -> Clustering:
    """Return `clustering` with each document in its entry of `leaf_ids`.

    A mixture that was trained on this corpus is estimated again.
    """
    model, fitted, assignments = clustering.model, clustering.fitted, _index_leaves(nodes, leaf_ids)
    if fitted.origin != "classified":
        leaf_count, subrange = len(list_leaves(*partition_nodes(nodes))), create_subrange(progress, 0, 0.5)
        mixture = estimate_mixture(
            fitted.histograms, assignments, leaf_count, model.mixture.lambda_, subrange
        )
        model = model.with_tree(nodes, mixture)
    return _finish_edit(clustering, model, assignments, pinned, note, create_subrange(progress, 0.5, 1))


def _finish_edit(
    clustering: Clustering,
    model: TopicModel,
    leaf_assignments: IntArray,
    pinned: BoolArray,
    note: str,
    progress: Progress,
) -> Clustering:
    """Record `note`, and mark the topics whose documents changed. Rename those that changed substantially.

    A topic with subtopics keeps its name, by which the user chose it as a parent.
    """
    fitted = clustering.fitted
    before = np.array([*(topic.id for topic in fitted.topics), NO_TOPIC])[fitted.assignments]
    after = np.array([*(topic.id for topic in model.topics), NO_TOPIC])[model.leaf_parents[leaf_assignments]]
    changes = Counter([*before[before != after].tolist(), *after[before != after].tolist()])

    def mark_edited(topic: Topic) -> Topic:
        if topic.parent or topic.id not in changes:
            return topic
        is_substantial = changes[topic.id] > _RENAMING_FRACTION * np.count_nonzero(before == topic.id) > 0
        is_renamed = is_substantial and not model.get_subtopics(topic.id)
        return replace(topic.without_generated_name() if is_renamed else topic, is_edited=True)

    model = name_topics(model.map_nodes(mark_edited), fitted.corpus, leaf_assignments)
    edited = fitted.with_leaves(model, leaf_assignments, pinned=pinned, edits=(*fitted.edits, note))
    return propagate_to_documents(clustering, edited.precompute_documents(fitted.histograms, progress))


def _get_leaf_ids(clustering: Clustering) -> IntArray:
    """Return the id of each document's leaf, or NO_TOPIC."""
    return np.array([*(leaf.id for leaf in clustering.model.leaves), NO_TOPIC])[clustering.leaf_assignments]


def _index_leaves(nodes: Sequence[Topic], leaf_ids: IntArray) -> IntArray:
    """Convert `leaf_ids` to indices into the leaves of `nodes`. NO_TOPIC is preserved."""
    indices = {leaf.id: index for index, leaf in enumerate(list_leaves(*partition_nodes(nodes)))}
    return np.array([indices.get(leaf_id, NO_TOPIC) for leaf_id in leaf_ids.tolist()])


def _resolve_rows(clustering: Clustering, documents: Iterable[int | str]) -> list[IntArray]:
    """Return the rows of `clustering.fitted` for each document or passage in `documents`."""
    fitted, sources = clustering.fitted, clustering.passage_sources

    def find_rows(document: int | str) -> IntArray:
        if sources is None or (isinstance(document, str) and document in fitted.corpus.documents["id"]):
            return np.array([get_document_row(fitted.corpus, document)])
        return np.flatnonzero(sources == get_document_row(clustering.corpus, document))

    return [
        find_rows(identifier)
        for identifier in dict.fromkeys([documents] if isinstance(documents, str) else documents)
    ]


def _allocate_id(model: TopicModel) -> int:
    """Return an unused id for a new leaf of `model`."""
    check_topic_count(len(model.leaves) + 1)
    return max(node.id for node in model.nodes) + 1


def _require_trained_topics(clustering: Clustering, action: str) -> None:
    if clustering.origin == "classified":
        raise OptionError(
            f"these topics came from {clustering.model.name}, so {action} there and classify again"
        )
