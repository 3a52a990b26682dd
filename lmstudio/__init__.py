"""N-gram language models and topic clustering that show their arithmetic."""

from importlib import import_module
from typing import Any

from lmstudio.core.runtime.fork_guard import register_fork_guard

register_fork_guard()

# Modules are imported on first access, which keeps `lmstudio --help` and the empty window fast. Editors read
# __init__.pyi, which scripts/stub.py generates from this table.
_EXPORTS_BY_MODULE = {
    "api.reading": "read from_texts sample",
    "api.corpora": "frequencies concordance collocates keywords combine",
    "api.training": "train plan compare_methods",
    "api.adaptation": "adapt",
    "api.model_loading": "load_model",
    "api.models": "evaluate compare_models prune cost counts_table vocabulary_table",
    "api.mixing": "mix",
    "api.scoring": "explain score score_text predict generate tokenize_text draw_documents",
    "api.pretrained": "list_models fetch_model",
    "api.line_scoring": "score_lines",
    "api.boards": "blackboard",
    "api.exercises": "create_exercises",
    "api.topics": "cluster suggest_topics run_again learn classify load_topics "
    "find_new_topics explain_document explain_text em_steps",
    "api.coding": "apply_codebook",
    "core.coding.coding": "Coding",
    "core.coding.editing": "review_document audit_document add_code edit_code merge_codes remove_code",
    "core.coding.explanation": "explain_codes find_highlights suggest_codes",
    "api.search": "search_documents",
    "api.encoders": "encoders",
    "api.comparison": "compare_topics compare_words topic_keywords report",
    "core.topics.directory_export": "copy_into_folders",
    "api.projects": "open_project save_project",
    "charts.figures": "figure",
    "api.exporting": "export",
    "core.comparison.topic_tables": "word_table share_table",
    "core.errors": "LmstudioError Cancelled",
    "core.project": "Project Item",
    "core.corpus.corpus": "Corpus",
    "core.models.language_model": "LanguageModel",
    "core.models.evaluation": "Evaluation",
    "core.ngram.training": "Plan Ranked",
    "core.ngram.model_comparison": "Cost",
    "core.ngram.ngram_model": "NgramModel",
    "core.ngram.mixture_weights": "Mixed",
    "core.explanation.ladder_layout": "ExplainedText ExplainedWord",
    "core.explanation.scored_text": "ScoredText",
    "core.explanation.stimuli": "ScoredRows",
    "core.blackboard.board": "WorkedBoard",
    "core.blackboard.exercises.exercise_set": "ExerciseSet",
    "core.topics.topic_model": "TopicModel",
    "core.topics.search.sweep": "Sweep",
    "core.topics.clustering": "Clustering",
    "core.topics.attribution": "Why",
    "core.comparison.comparison": "Comparison",
    "core.comparison.report": "Report",
}
_MODULE_BY_EXPORT = {name: module for module, names in _EXPORTS_BY_MODULE.items() for name in names.split()}
__all__ = sorted(_MODULE_BY_EXPORT)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("lmstudio-ngram")
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'lmstudio' has no attribute {name!r}")
    return getattr(import_module(f"lmstudio.{_MODULE_BY_EXPORT[name]}"), name)


def __dir__() -> list[str]:
    return __all__
