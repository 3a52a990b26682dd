"""The Explain panel's text actions: opening and scoring files, inserting predictions and generating text."""

from functools import partial
from pathlib import Path

from lmstudio.api.reading import from_texts, read
from lmstudio.api.scoring import generate, score
from lmstudio.core.errors import LmstudioError
from lmstudio.core.explanation.scored_text import ScoredText
from lmstudio.core.explanation.stimuli import ScoredRows
from lmstudio.core.explanation.text_analysis import TextAnalysis, TextAnalyzer
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.core.text.columns import AmbiguousTableError
from lmstudio.core.text.table_reading import is_table
from lmstudio.core.tokenization.tokenizer import Tokenizer
from lmstudio.core.tokenization.vocabulary import END, MARKERS
from lmstudio.gui.panels.explain.editor import MAX_CHARACTERS, HighlightingEditor
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.notice import Notice


class TextFileActions:
    def __init__(self, shell: Shell, editor: HighlightingEditor, notice: Notice) -> None:
        self._shell, self._editor, self._notice = shell, editor, notice
        editor.paste_rejected.connect(self._on_paste_rejected)

    def open_text(self) -> None:
        paths = self._shell.dialogs.ask_open_paths("Open a Text to Explain")
        if not paths:
            return
        self._shell.workspace.protect_paths(*paths)

        def load_text(progress: Progress) -> str | None:
            if len(paths) == 1 and is_table(paths[0]):
                return None
            return "\n\n".join(read(paths, progress=progress).documents["text"])

        def show_text(text: str | None) -> None:
            if text is not None and len(text) <= MAX_CHARACTERS:
                self._editor.replace_range(0, self._editor.document().characterCount() - 1, text)
                self._editor.go_to_word(0)
                return
            cause = "is a table" if text is None else _describe_overflow(text)
            self._notice.show_hint(
                f"{paths[0].name} {cause}.", "Score it to a table…", partial(self.score_files, paths)
            )

        self._shell.jobs.run(
            f"Reading {paths[0].name}",
            load_text,
            show_text,
            on_error=self._notice.show_error,
            key="open text",
        )

    def score_files(self, paths: list[Path] | None = None, **options: str) -> None:
        """Score `paths` and export the result, asking for the files if `paths` is None.

        A text gives a row for each word. A stimulus table keeps its rows and gains score columns.
        """
        paths = paths or self._shell.dialogs.ask_open_paths("Score a Text or a Stimulus Table")
        model = self._shell.workspace.current("model")
        if not paths or not model:
            return
        self._shell.workspace.protect_paths(*paths)

        def handle_error(error: LmstudioError) -> None:
            if isinstance(error, AmbiguousTableError) and (
                answer := self._shell.dialogs.resolve_ambiguity(error, "Score")
            ):
                self.score_files(paths, **options, **answer)
            else:
                self._notice.show_error(error)

        source = paths[0] if len(paths) == 1 else paths
        self._shell.jobs.run(
            f"Scoring {paths[0].name}",
            lambda progress: score(model.value, source, progress=progress, **options),
            partial(self._export_scores, paths[0].stem),
            on_error=handle_error,
            items=[model.id],
        )

    def export_analysis(self, analyzer: TextAnalyzer, analysis: TextAnalysis, default_suffix: str) -> None:
        prepare = partial(analyzer.prepare_export, analysis, default_suffix == ".html")
        self._shell.export(ScoredText, "scored text", first=default_suffix, make=prepare)

    def _export_scores(self, name: str, scored: ScoredText | ScoredRows) -> None:
        if scored.notes:
            self._notice.show_hint(" ".join(scored.notes))
        self._shell.export(scored, f"{name} scored", first=".csv")

    def _on_paste_rejected(self, text: str) -> None:
        def score_pasted() -> None:
            if model := self._shell.workspace.current("model"):
                self._score_pasted_text(model, text)

        self._notice.show_hint(
            f"Nothing was pasted: the text {_describe_overflow(text)}.", "Score it to a table…", score_pasted
        )

    def _score_pasted_text(self, model: Item, text: str) -> None:
        def compute_scores(progress: Progress) -> object:
            return score(
                model.value,
                from_texts([text], progress=progress, **vars(model.value.options)),
                progress=progress,
            )

        self._shell.export(ScoredText, "scored text", first=".csv", make=compute_scores)


def _describe_overflow(text: str) -> str:
    return f"has {len(text):,} characters, and the editor holds {MAX_CHARACTERS:,} in all"


def insert_word(editor: HighlightingEditor, token: str, tokenizer: Tokenizer, is_sentence_end: bool) -> None:
    """Replace the selected word in `editor` with `token`.

    If `is_sentence_end`, `token` is appended to the word. If the cursor is after the word, `token` is
    inserted at the cursor.
    """
    cursor_word = editor.get_word_at_cursor()
    if cursor_word is None:
        return
    (word, is_after_word), is_end_marker = cursor_word, token == MARKERS[END]
    text = "\n\n" if is_end_marker else tokenizer.detokenize([token])
    is_subword = tokenizer.options.uses_subwords
    separator = "" if is_end_marker or is_subword else tokenizer.options.kind.separator
    if is_sentence_end:
        position = int(editor.ends[word])
        editor.replace_range(position, position, separator + text)
    elif is_after_word and is_subword:
        # A subword has its own leading space, or continues the word.
        has_next_word = word + 1 < len(editor.starts)
        editor.replace_range(
            int(editor.ends[word]), editor.textCursor().position(), text + " " * has_next_word
        )
    elif is_after_word:
        position = editor.textCursor().position()
        editor.replace_range(position, position, text + separator)
    else:
        editor.replace_range(int(editor.starts[word]), int(editor.ends[word]), text.lstrip(" "))
    editor.setFocus()


def generate_continuation(analyzer: TextAnalyzer, text: str, seed: int, progress: Progress) -> str:
    """Sample the rest of the last sentence of `text`, or a new sentence if that one is complete.

    The result starts with any separator needed to append it to `text`.
    """
    completion, next_sentence = generate(
        analyzer.model, text, match=analyzer.match, seed=seed, sentences=2, max_words=40, progress=progress
    )
    if not text or text[-1].isspace():
        return completion.lstrip() or next_sentence
    if not completion:
        return "\n" + next_sentence
    options = analyzer.model.options
    is_attached = options.uses_subwords or completion[0] in ".,;:!?)"
    return completion if is_attached else options.kind.separator + completion
