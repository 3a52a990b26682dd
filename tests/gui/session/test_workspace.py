import weakref

import pytest

from lmstudio.gui.session.workspace import Workspace


class Value:
    pass


@pytest.fixture
def workspace(qapp):
    return Workspace()


def get_item_names(workspace):
    return [item.name for item in workspace.items()]


def test_duplicate_name_gets_numeric_suffix(workspace):
    for kind in ("model", "model", "corpus", "model"):
        workspace.add(kind, "a", Value())
    assert get_item_names(workspace) == ["a", "a (2)", "a", "a (3)"]


def test_undo_remove_restores_index_and_selection(workspace):
    a, b, c = (workspace.add("model", name, Value()) for name in "abc")
    workspace.set_current(b.id)
    workspace.remove(b.id)
    assert (get_item_names(workspace), workspace.current("model")) == (["a", "c"], c)
    workspace.undo_stack.undo()
    assert [item.value for item in workspace.items()] == [a.value, b.value, c.value]
    assert workspace.current("model").id == b.id


def test_undo_reverts_only_changed_fields(workspace):
    item, new_value = workspace.add("model", "a", Value()), Value()
    workspace.rename(item.id, " b ")
    workspace.update(item.id, value=new_value)
    assert get_item_names(workspace) == ["b"]
    workspace.undo_stack.undo()
    assert (get_item_names(workspace), workspace.get(item.id).value) == (["a"], new_value)


def test_clearing_undo_stack_frees_removed_value(workspace):
    value = weakref.ref(workspace.add("model", "a", Value()).value)
    workspace.remove(workspace.current("model").id)
    assert value() is not None
    workspace.undo_stack.clear()
    assert value() is None


def test_changes_during_save_remain_unsaved(workspace):
    assert not workspace.has_unsaved_changes
    workspace.set_editor_text("one")
    saved_revision = workspace.revision
    workspace.set_editor_text("two")
    workspace.mark_saved(saved_revision)
    assert workspace.has_unsaved_changes
    workspace.mark_saved(workspace.revision)
    assert not workspace.has_unsaved_changes
