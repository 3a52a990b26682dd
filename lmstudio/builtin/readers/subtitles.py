"""Read the dialogue of SubRip and WebVTT subtitles, without cue numbers, timestamps and styles."""

import html
import re

import polars as pl

from lmstudio.builtin.readers.transcripts import Utterance, build_transcript
from lmstudio.core.errors import InputError
from lmstudio.core.text.html_text import TAG_ATTRIBUTES
from lmstudio.core.text.raw_file import Document, RawFile

_TIME = r"(?:\d+:)?\d+:\d+(?:[.,:]\d+)?"
_TIMING = re.compile(rf"^[ \t]*({_TIME}) *-+> *{_TIME}.*\n?", re.MULTILINE)
_VTT_METADATA_BLOCK = re.compile(r"\n\n(?:NOTE|STYLE|REGION)\b.*", re.DOTALL)
_VOICE_TAG = re.compile(r"<v(?:\.[\w.-]+)?\s+([^<>]+)>")
_STYLE_TAG = re.compile(
    rf"<rt>[^<]*|</?[a-z][\w.:-]*{TAG_ATTRIBUTES}*\s*/?>|<(?:v|lang|font)[ .][^<>]*>|<{_TIME}>"
    rf"|\{{(?:\\|/?[ibu]\b|y:)[^{{}}]*\}}",
    re.IGNORECASE,
)
# The speaker label that Zoom and transcription programs write.
_SPEAKER_PREFIX = re.compile(r"(?:\[([^\[\]\n]{1,40})\]:|([^\W\d_][^:\n!?]{0,39}):)\s+")


def read_subtitles(file: RawFile) -> Document | pl.DataFrame:
    """Return a row for each speaker turn in `file`, or one document if no speaker is named."""
    text = re.sub(r"(?<![ \t])[ \t]+\n", "\n", file.text().replace("\ufeff", ""))
    _, *parts = _TIMING.split(text)
    if not parts:
        raise InputError("the file has no subtitle timestamps, such as 00:00:01,000 --> 00:00:02,000")
    is_vtt = text.lstrip().startswith("WEBVTT")
    cues = [
        _extract_cue_text(body, is_vtt, is_last=index == len(parts) // 2)
        for index, body in enumerate(parts[1::2], 1)
    ]
    # In automatic captions, each cue repeats the last line of the previous cue.
    is_rolling = bool(re.search(rf"<{_TIME}><c>", text))
    # Films label speakers only occasionally, so labels count only if most cues have one.
    has_names = 2 * sum(bool(_SPEAKER_PREFIX.match(_strip_cue_markup(cue))) for cue in cues) > max(
        len(cues), 2
    )
    utterances: list[Utterance] = []
    speaker = previous_line = ""
    for start, cue in zip(parts[::2], cues, strict=True):
        file.pause()
        fragments = _VOICE_TAG.split(cue)
        for voice, segment in zip([None, *fragments[1::2]], fragments[::2], strict=True):
            lines = [
                line
                for line in map(str.strip, _strip_cue_markup(segment).split("\n"))
                if line and not (is_rolling and line == previous_line)
            ]
            previous_line, words = lines[-1] if lines else previous_line, " ".join(lines)
            if voice:
                speaker = html.unescape(voice).strip()
            elif has_names and (speaker_match := _SPEAKER_PREFIX.match(words)):
                speaker, words = speaker_match[1] or speaker_match[2], words[speaker_match.end() :]
            if words:
                utterances.append(Utterance(speaker, words, start.replace(",", ".")))
    return build_transcript(utterances, {})


def _extract_cue_text(body: str, is_vtt: bool, is_last: bool) -> str:
    """Return `body` without metadata blocks and without the next cue's identifier, which precedes its
    timestamps.
    """
    if is_vtt:
        body = _VTT_METADATA_BLOCK.sub("", body)
    if is_last:
        return body
    return re.sub(r"(?:\A\n|\n\n).+\n\Z" if is_vtt else r"(?m)^[^\S\n]*\d+\n\Z", "", body)


def _strip_cue_markup(cue: str) -> str:
    """Remove style tags from `cue`, and the leading dashes that mark a change of speaker."""
    text = html.unescape(_STYLE_TAG.sub("", re.sub(r"<(?i:br) ?/?>|\\N", "\n", cue)))
    return re.sub(r"(?m)^[^\S\n]*(?:[-–] ?(?!\d)|>>+ ?)", "", text).strip()
