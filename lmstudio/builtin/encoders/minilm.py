"""Two small encoders from the Hugging Face hub, both under the Apache 2.0 licence."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from lmstudio.core.downloads import HubFile, download_files
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.topics.sentence_encoder import SentenceEncoder

# From the model card's `language` and `language_bcp47`.
_MULTILINGUAL_TAGS = """
    ar bg ca cs da de el en es et fa fi fr fr-ca gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr ms my
    nb nl pl pt pt-br ro ru sk sl sq sr sv th tr uk ur vi zh-cn zh-tw
"""


@dataclass(frozen=True)
class HubEncoder:
    """The revision and the digests are pinned, so topics saved on one machine suit the encoder on another.

    `files` has no pipeline configuration, so the defaults apply: mean pooling over at most 256 tokens.
    """

    repository: str
    revision: str
    description: str
    languages: tuple[str, ...]
    files: tuple[HubFile, ...]

    @property
    def download_size(self) -> int:
        return sum(file.size for file in self.files)

    def fetch(self, folder: Path, progress: Progress) -> None:
        from lmstudio.builtin.encoders.bert_conversion import convert_encoder

        with TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as staging:
            download_files(
                self.repository, self.revision, self.files, Path(staging), create_subrange(progress, 0, 0.9)
            )
            convert_encoder(Path(staging), folder, create_subrange(progress, 0.9, 1))

    def open(self, folder: Path) -> SentenceEncoder:
        from lmstudio.builtin.encoders.bert_encoder import BertEncoder

        return BertEncoder(folder)


ENGLISH = HubEncoder(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "English: all-MiniLM-L6-v2",
    ("en",),
    (
        HubFile("config.json", 612, "72b987fd805cfa2b58c4c8c952b274a11bfd5a00"),
        HubFile("tokenizer.json", 466_247, "cb202bfe2e3c98645018a6d12f182a434c9d3e02"),
        HubFile(
            "model.safetensors",
            90_868_376,
            "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        ),
    ),
)
MULTILINGUAL = HubEncoder(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "50 languages: paraphrase-multilingual-MiniLM-L12-v2",
    tuple(_MULTILINGUAL_TAGS.split()),
    (
        HubFile("config.json", 645, "c06d5b49495f044e6380e68a60538be17a6bd5d1"),
        HubFile(
            "tokenizer.json", 9_081_518, "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8"
        ),
        HubFile(
            "model.safetensors",
            470_641_600,
            "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        ),
    ),
)
