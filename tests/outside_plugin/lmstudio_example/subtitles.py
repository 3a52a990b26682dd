import re

from lmstudio.core.text.raw_file import RawFile

CUE = re.compile(r"^\d+\s+[\d:,]+ --> .*$", re.MULTILINE)


def read(file: RawFile) -> str:
    """What is said in a SubRip file, without the cues' numbers and times."""
    return CUE.sub("", file.text())
