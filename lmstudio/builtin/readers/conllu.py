"""Read the sentences of a CoNLL-U treebank, one per line, without their annotations."""

import re

import polars as pl

from lmstudio.builtin.readers.transcripts import Utterance, build_transcript, concatenate_contents
from lmstudio.core.errors import InputError
from lmstudio.core.text.raw_file import Document, RawFile

_COMMENT = re.compile(r"^#[^\S\n]*(text|speaker|newdoc)(?:\sid)?[^\S\n]*(?:=(.*))?$", re.MULTILINE)
_WORD = re.compile(r"^(\d+)(?:-(\d+))?(?:\t([^\t\n]*)| +(\S+))(.*)", re.MULTILINE)


def read_conllu(file: RawFile) -> Document | pl.DataFrame:
    """Return a document for each `newdoc` section of `file`, or a row for each speaker turn."""
    documents: list[tuple[str, list[Utterance]]] = []
    for block in re.split(r"\n\s*\n", file.text()):
        file.pause()
        comments = {name: value.strip() for name, value in _COMMENT.findall(block)}
        if "newdoc" in comments or not documents:
            documents.append((comments.get("newdoc", ""), []))
        if text := comments.get("text") or _join_word_forms(block):
            documents[-1][1].append(Utterance(comments.get("speaker", ""), text))
    documents = [(name, sentences) for name, sentences in documents if sentences]
    if not documents:
        raise InputError("the file has no sentences in the CoNLL-U format")
    if len(documents) == 1:
        return build_transcript(documents[0][1], {})
    return concatenate_contents([build_transcript(sentences, {"id": name}) for name, sentences in documents])


def _join_word_forms(block: str) -> str:
    """Join the word forms of the sentence `block`. A range id such as 1-2 is one surface token, which
    replaces the words that it covers.
    """
    fragments, last_covered_id = [], 0
    for first, last, form, spaced_form, annotations in _WORD.findall(block):
        if int(first) > last_covered_id:
            fragments.append((form or spaced_form) + " " * ("SpaceAfter=No" not in annotations))
            last_covered_id = int(last or first)
    return "".join(fragments).strip()
