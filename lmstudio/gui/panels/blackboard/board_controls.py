"""The input controls of each board."""

from collections.abc import Callable, Mapping
from fractions import Fraction

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QLineEdit, QSlider, QWidget

from lmstudio.core.blackboard import setups, transitions
from lmstudio.core.blackboard.generative_model import set_topic_count
from lmstudio.core.blackboard.number_parsing import parse_number
from lmstudio.core.blackboard.setups import Setup, SetupChange
from lmstudio.core.blackboard.transitions import SAMPLE_BATCH_SIZE
from lmstudio.gui.widgets.buttons import ActionButton, MenuButton
from lmstudio.gui.widgets.layout import create_group
from lmstudio.gui.widgets.user_text import format_tooltip

_METHOD_TITLES = ("Absolute", "Add-one", "Add-λ", "Kneser-Ney")


class BoardControls(QObject):
    """The controls of all boards, in toolbar `groups`. `actions` has the menu action of each transition."""

    changed = Signal(object)  # a SetupChange
    board_requested = Signal(str)

    def __init__(
        self,
        parent: QObject,
        actions: Mapping[transitions.Transition, QAction],
        update_actions: Callable[[], None],
    ) -> None:
        super().__init__(parent)
        self._setup: Setup | None = None
        self._control_values: Mapping[str, str] = {}

        def create_button(
            transition: transitions.Transition, text: str, tooltip_text: str = ""
        ) -> ActionButton:
            return ActionButton(actions[transition], text, tip=tooltip_text)

        self.order_combo = self._create_combo("order", range(1, setups.MAX_ORDER + 1))
        self.discount_edit = self._create_line_edit("Discount", lambda text: {"discount": text})
        self.discount_slider = self._create_slider("Discount", 20, lambda value: {"discount": str(value)})
        self._no_discount_button = create_button(
            transitions.toggle_discount, "Maximum likelihood", "No discount: unseen words get 0."
        )
        self.method_combo = QComboBox()
        self.method_combo.setAccessibleName("Smoothing method")
        self.method_combo.addItems(_METHOD_TITLES)
        self.method_combo.activated.connect(
            lambda index: self.changed.emit(SetupChange({"method": setups.BACKOFF_METHODS[index]}))
        )
        self.constant_edit = self._create_line_edit("λ", lambda text: {"lambda_": text})
        self.constant_slider = self._create_slider("Added count", 20, lambda value: {"lambda_": str(value)})
        self._discount_group = create_group(self.discount_slider, "D =", self.discount_edit)
        self._constant_group = create_group(self.constant_slider, "λ =", self.constant_edit)
        self._matrix_button = create_button(
            transitions.toggle_matrix, "Matrix", "Show the count of every pair of words."
        )
        self._matrix_button.setCheckable(True)
        self._mixture_combo = QComboBox()
        self._mixture_combo.setAccessibleName("What is mixed")
        self._mixture_combo.addItem("Two orders", setups.OneLambdaSetup.name)
        self._mixture_combo.addItem("Three orders", setups.InterpolationSetup.name)
        self._mixture_combo.addItem("Medical and general", setups.DomainsSetup.name)
        self._mixture_combo.activated.connect(
            lambda: self.board_requested.emit(self._mixture_combo.currentData())
        )
        self.weight_edits = [
            self._create_line_edit(name, self._get_weight_fields) for name in ("λ₁", "λ₂", "λ₃")
        ]
        self.weight_edit = self._create_line_edit("λ", lambda text: {"weight": text, "steps": 0})
        self.weight_slider = self._create_slider(
            "Weight", 100, lambda value: {"weight": f"{float(value):g}", "steps": 0}
        )
        self._buckets_button = create_button(
            transitions.toggle_buckets, "By bucket", "Other weights for contexts that were seen more often."
        )
        self._sample_button = create_button(transitions.step_forward, "Draw")
        self._length_combo = self._create_combo("length", range(1, setups.MAX_SAMPLE_LENGTH + 1))
        self._hidden_topics_combo, self.topics_combo = (
            self._create_combo("topics", range(2, setups.MAX_TOPICS + 1)) for _ in "12"
        )
        self._step_buttons = (
            create_button(transitions.run_e_step, "E step"),
            create_button(transitions.run_m_step, "M step"),
        )
        self._play_button = create_button(transitions.step_unless_converged, "Play ▸")
        self.lambda_edit = self._create_line_edit("λ", lambda text: {"lambda_": text})
        self.lambda_edit.setToolTip(format_tooltip("Added to every word's count in the M step."))
        self._no_discount_button.setCheckable(True)
        self._buckets_button.setCheckable(True)
        start_transitions = (
            transitions.initialize_round_robin,
            transitions.initialize_randomly,
            transitions.initialize_worst,
            transitions.restart,
        )
        start_menu = MenuButton(
            "Start", [actions[transition] for transition in start_transitions], update_actions
        )
        weight_widgets = (part for edit in self.weight_edits for part in (edit.accessibleName(), edit))
        fitting_buttons = (
            create_button(transitions.apply_grid_search, "Grid's best"),
            create_button(transitions.step_back, "◂ Back"),
            create_button(transitions.step_forward, "EM step"),
        )
        sampling_buttons = (
            self._sample_button,
            create_button(transitions.sample_batch, f"Draw {SAMPLE_BATCH_SIZE}"),
            create_button(transitions.restart, "Clear"),
        )
        mixture_types = setups.OneLambdaSetup, setups.InterpolationSetup, setups.DomainsSetup
        self._group_setup_types: dict[QWidget, type | tuple[type, ...]] = {
            create_group("Order", self.order_combo, self.method_combo): setups.BackoffSetup,
            self._discount_group: setups.BackoffSetup,
            self._constant_group: setups.BackoffSetup,
            create_group(
                self._no_discount_button,
                self._matrix_button,
                create_button(
                    transitions.sample_word, "Draw a word", "Sample a sentence, one word at a time."
                ),
            ): setups.BackoffSetup,
            create_group(self._mixture_combo): mixture_types,
            create_group(*weight_widgets): setups.InterpolationSetup,
            create_group(self.weight_slider, "λ =", self.weight_edit): (
                setups.OneLambdaSetup,
                setups.DomainsSetup,
            ),
            create_group(*fitting_buttons): mixture_types,
            create_group(self._buckets_button): setups.InterpolationSetup,
            create_group(*sampling_buttons): setups.HiddenTopicSetup,
            create_group(
                "Topics", self._hidden_topics_combo, "Words", self._length_combo
            ): setups.HiddenTopicSetup,
            create_group(
                create_button(transitions.step_back, "◂ Back"), *self._step_buttons, self._play_button
            ): setups.EmSetup,
            create_group(start_menu, "Topics", self.topics_combo, "λ", self.lambda_edit): setups.EmSetup,
        }
        self.groups = list(self._group_setup_types)

    def show_setup(self, setup: Setup, control_values: Mapping[str, str], is_playing: bool) -> None:
        """Update the controls from `setup`. `control_values` has the current EM weights."""
        self._setup = setup
        method = getattr(setup, "method", "")
        is_unused = {
            self._discount_group: method.startswith("add-"),
            self._constant_group: method != "add-lambda",
        }
        for widget, setup_types in self._group_setup_types.items():
            widget.setVisible(isinstance(setup, setup_types) and not is_unused.get(widget))
        self._mixture_combo.setCurrentIndex(self._mixture_combo.findData(setup.name))
        match setup:
            case setups.BackoffSetup():
                self.order_combo.setCurrentIndex(self.order_combo.findData(setup.order))
                _set_value_text(setup.discount, self.discount_edit, self.discount_slider)
                _set_value_text(setup.lambda_, self.constant_edit, self.constant_slider)
                self.method_combo.setCurrentIndex(setups.BACKOFF_METHODS.index(method))
                self._no_discount_button.setChecked(
                    method == "absolute" and parse_number(setup.discount) == 0
                )
                self._matrix_button.setChecked(setup.matrix)
            case setups.InterpolationSetup():
                for index, (edit, weight_text) in enumerate(
                    zip(self.weight_edits, setup.weights, strict=True)
                ):
                    _set_value_text(
                        control_values.get(f"weights {index}", edit.text()) if setup.steps else weight_text,
                        edit,
                    )
                self._buckets_button.setChecked(setup.buckets)
            case setups.OneLambdaSetup() | setups.DomainsSetup():
                text = control_values.get("weight", self.weight_edit.text()) if setup.steps else setup.weight
                _set_value_text(text, self.weight_edit, self.weight_slider)
            case setups.HiddenTopicSetup():
                self._sample_button.setText("Draw its words" if setup.draws % 2 else "Draw a topic")
                self._sample_button.setMinimumWidth(
                    self._sample_button.fontMetrics().horizontalAdvance("Draw its words mm")
                )
                self._hidden_topics_combo.setCurrentIndex(self._hidden_topics_combo.findData(setup.topics))
                self._length_combo.setCurrentIndex(self._length_combo.findData(setup.length))
            case setups.EmSetup():
                self.topics_combo.setCurrentIndex(self.topics_combo.findData(setup.topics))
                _set_value_text(setup.lambda_, self.lambda_edit)
                self._play_button.setText("Pause" if is_playing else "Play ▸")
                for widget, is_next in zip(
                    self._step_buttons, (setup.steps % 2, not setup.steps % 2), strict=True
                ):
                    widget.setProperty("role", "primary" if is_next else "")
                    widget.style().polish(widget)

    def _get_weight_fields(self, text: str) -> dict[str, object]:
        return {"weights": tuple(edit.text() for edit in self.weight_edits), "steps": 0}

    def _create_line_edit(self, name: str, get_fields: Callable[[str], dict[str, object]]) -> QLineEdit:
        edit = QLineEdit(maxLength=20, alignment=Qt.AlignmentFlag.AlignCenter)
        edit.setAccessibleName(name)
        edit.setFixedWidth(edit.fontMetrics().horizontalAdvance("0.000000") + 14)
        edit.textEdited.connect(lambda text: self.changed.emit(SetupChange(get_fields(text))))
        return edit

    def _create_slider(
        self, name: str, step_count: int, get_fields: Callable[[Fraction], dict[str, object]]
    ) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal)
        slider.setAccessibleName(name)
        slider.setMaximum(step_count)
        slider.setPageStep(step_count // 10)
        slider.setFixedWidth(8 * slider.fontMetrics().height())
        slider.valueChanged.connect(
            lambda value: self.changed.emit(SetupChange(get_fields(Fraction(value, step_count))))
        )
        return slider

    def _create_combo(self, field: str, numbers: range) -> QComboBox:
        def emit_change(index: int) -> None:
            if field == "topics" and isinstance(self._setup, setups.HiddenTopicSetup):
                self.changed.emit(SetupChange({"table": set_topic_count(self._setup, numbers[index]).table}))
            else:
                self.changed.emit(SetupChange({field: numbers[index]}))

        combo = QComboBox()
        for number in numbers:
            combo.addItem(str(number), number)
        combo.activated.connect(emit_change)
        return combo


def _set_value_text(text: str, edit: QLineEdit, slider: QSlider | None = None) -> None:
    if edit.text() != text:
        edit.setText(text)
    if slider and (value := parse_number(text)) is not None:
        slider.blockSignals(True)
        slider.setValue(round(min(abs(value), Fraction(1)) * slider.maximum()))
        slider.blockSignals(False)
