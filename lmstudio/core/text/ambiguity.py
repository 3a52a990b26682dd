"""The error for input that has several valid interpretations."""

from collections.abc import Sequence

from lmstudio.core.errors import InputError


class AmbiguousInputError(InputError):
    """Input that must be read again with one of `choices` as the value of `option`.

    A user interface displays `question`, and `labels` for the choices.
    """

    def __init__(
        self, message: str, choices: Sequence[str], option: str = "text_column", labels: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.choices, self.option, self.labels = tuple(choices), option, tuple(labels or choices)
        self.question = f"Which {option.removeprefix('text_')} holds the text?"
        if option == "encoding":
            self.question = "The encoding is in doubt. Which of these reads right?"
        elif option == "metadata_key":
            self.question = "Which column holds the documents' file names or ids?"
