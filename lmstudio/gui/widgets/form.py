"""A form generated from the fields of a settings class, and a collapsible card to hold it."""

from collections.abc import Collection, Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QPushButton, QSizePolicy, QWidget

from lmstudio.core.options import OptionSpec, get_option_specs
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import SPACING, Card
from lmstudio.gui.widgets.user_text import format_tooltip


class SettingsForm(QWidget):
    """A field for each option of `settings`, except those in `omit`. `fields` holds them by name."""

    changed = Signal()

    def __init__(self, settings: type, *, omit: Collection[str] = (), columns: int = 3) -> None:
        super().__init__()
        self._options = [option for option in get_option_specs(settings) if option.name not in omit]
        self.fields = {option.name: self._create_field(option) for option in self._options}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(SPACING)
        grid.setColumnStretch(3 * columns, 1)
        # Check boxes go last, so that the other fields are aligned.
        for index, option in enumerate(sorted(self._options, key=lambda option: option.value_type is bool)):
            row, column, field = index // columns, 3 * (index % columns), self.fields[option.name]
            field.setAccessibleName(option.label)
            field.setToolTip(format_tooltip(option.help))
            grid.setColumnMinimumWidth(column + 2, SPACING)
            if option.value_type is bool:
                grid.addWidget(field, row, column, 1, 2)
                continue
            label = Label(option.label)
            label.setToolTip(field.toolTip())
            grid.addWidget(label, row, column)
            grid.addWidget(field, row, column + 1)
        self.set_values({option.name: option.default for option in self._options})

    def get_values(self) -> dict[str, Any]:
        """Return the value of every field. Raise `OptionError` if one is invalid."""
        values = {option.name: self._get_value(option) for option in self._options}
        for option in self._options:
            option.validate_value(values[option.name])
        return values

    def get_changed_values(self) -> dict[str, Any]:
        """Return the values that differ from their defaults, for use as keyword arguments."""
        values = self.get_values()
        return {
            option.name: values[option.name]
            for option in self._options
            if values[option.name] != option.default
        }

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Set the fields from `values` without emitting `changed`. Names with no field are ignored."""
        self.blockSignals(True)
        for name in values.keys() & self.fields.keys():
            field, value = self.fields[name], values[name]
            if isinstance(field, QCheckBox):
                field.setChecked(bool(value))
            elif isinstance(field, QComboBox):
                field.setCurrentIndex(max(field.findData(value), 0))
            else:
                field.setText(_format_value(value))
        self.blockSignals(False)

    def _create_field(self, option: OptionSpec) -> QCheckBox | QComboBox | QLineEdit:
        if option.value_type is bool:
            check_box = QCheckBox(option.label)
            check_box.toggled.connect(self.changed)
            return check_box
        if option.choices:
            combo_box = QComboBox()
            for choice in (None, *option.choices) if option.is_optional else option.choices:
                combo_box.addItem(choice or option.placeholder, choice)
            combo_box.currentIndexChanged.connect(self.changed)
            return combo_box
        line_edit = QLineEdit(
            placeholderText=_format_value(option.default)
            or (option.placeholder if option.is_optional else "")
        )
        line_edit.setMaximumWidth(line_edit.fontMetrics().averageCharWidth() * 22)
        line_edit.textChanged.connect(self.changed)
        return line_edit

    def _get_value(self, option: OptionSpec) -> Any:
        field = self.fields[option.name]
        if isinstance(field, QCheckBox):
            return field.isChecked()
        return field.currentData() if isinstance(field, QComboBox) else option.parse(field.text())


class CollapsibleCard(Card):
    """A card that is shown while its `button`, which belongs in a toolbar, is checked."""

    def __init__(self, *contents: QWidget, title: str = "Options") -> None:
        super().__init__("", *contents)
        self._title = title
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.button = QPushButton()
        self.button.setCheckable(True)
        self.button.setAccessibleName(title)
        self.button.toggled.connect(self._set_expanded)
        self._set_expanded(False)

    def _set_expanded(self, is_expanded: bool) -> None:
        self.button.setText(f"{self._title} {'▾' if is_expanded else '▸'}")
        self.setVisible(is_expanded)


def _format_value(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
