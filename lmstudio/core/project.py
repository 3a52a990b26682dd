"""The contents of a project file."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from lmstudio.core.serialization.stored_names import stored

ItemKind = Literal["corpus", "model", "clustering", "coding"]
ITEM_KINDS: tuple[ItemKind, ...] = get_args(ItemKind)


@stored("Item", "id kind name subtitle value extras")
@dataclass(frozen=True, eq=False)
class Item:
    """A named corpus, model or clustering. Its `id` is stable across edits.

    `extras` holds data that is associated with `value`, such as a model's evaluation.
    """

    id: str
    kind: ItemKind
    name: str
    subtitle: str
    value: Any
    extras: dict[str, Any] = field(default_factory=dict)


@stored("Project", "items editor_text current boards")
@dataclass(frozen=True, eq=False)
class Project:
    """A saved workspace. `current` has the selected item id of each kind, and `boards` the board setups."""

    items: tuple[Item, ...] = ()
    editor_text: str = ""
    current: dict[str, str] = field(default_factory=dict)
    boards: dict[str, Any] = field(default_factory=dict)

    def validate(self) -> None:
        # Imported here because it loads NumPy, which the empty window must start without.
        from lmstudio.core.serialization.validation import require_equal

        kinds = {item.id: item.kind for item in self.items}
        require_equal(self, "len(unique(items.id))", len(kinds), len(self.items))
        for kind, item_id in self.current.items():
            require_equal(self, f"items[{item_id!r}].kind", kinds.get(item_id), kind)
