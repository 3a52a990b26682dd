"""The actions of the Codebook menu, including the exports."""

from collections.abc import Callable
from functools import partial

import polars as pl
from PySide6.QtGui import QAction

from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.codebook.code_commands import CodeCommands
from lmstudio.gui.panels.codebook.coding_views import CodingViews
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.widgets.report_view import create_report, get_report_settings


class CodingActions:
    """The actions that need a displayed coding. `codebook_actions` and `export_actions` have menu buttons."""

    def __init__(self, panel: Panel, views: CodingViews, commands: CodeCommands) -> None:
        self._panel, self._shell, self._views = panel, panel.shell, views
        add, review, code_list = self._add_action, views.review, views.review.codes.list

        def is_reviewing() -> bool:
            return panel.shell.active_panel == "codebook" and review.isVisibleTo(panel)

        def count_selected() -> int:
            return len(code_list.get_selected_codes()) * is_reviewing()

        def has_unselected_code() -> bool:
            return bool(code_list.coding and 0 < count_selected() < len(code_list.coding.codes))

        self.add_code = add("&Add a Code…", commands.add_code)
        self.edit_code = add("&Edit the Code…", commands.edit_code, lambda: count_selected() == 1)
        merge = add(
            "&Merge Codes…", commands.merge_codes, lambda: count_selected() > 1 or has_unselected_code()
        )
        remove = add("&Remove the Code", commands.remove_codes, has_unselected_code)
        list_documents = add(
            "&List the Code's Documents",
            views.list_selected_code,
            lambda: is_reviewing() and code_list.selectedIndexes(),
        )
        code_list.addActions([list_documents, self.edit_code, merge, remove, self.add_code])
        self.codebook_actions = [
            *(self.add_code, self.edit_code, merge, remove),
            add("&Import Decisions…", commands.import_decisions),
            add("Apply the Codes to Other &Files…", commands.apply_to_files),
        ]
        self._add_separator()
        add(
            "Accept the Codes\tEnter",
            review.document.accept_selection,
            lambda: is_reviewing() and review.document.row is not None,
        )
        self.skip = add(
            "&Skip the Document",
            review.skip_document,
            lambda: is_reviewing() and review.can_skip(),
            "Alt+Right",
        )
        self.back = add(
            "&Back to the Last Decision",
            review.go_back,
            lambda: is_reviewing() and review.can_go_back(),
            "Alt+Left",
        )
        add("Start or Stop the A&udit", review.toggle_audit, lambda: is_reviewing() and review.can_audit())
        self._add_separator()
        self.add_to_report = add(
            "Add the Code Comparison to the Report", self._add_to_report, self._can_add_to_report
        )
        self.export_report = add("Export the Report on the Codes…", self._export_report)
        self.export_actions = [
            add("Export the Rows with Their &Codes…", partial(self._export_coding, ".xlsx")),
            self.export_report,
            add("Export the Shares as a Chart…", partial(self._export_coding, ".png")),
            add(
                "Export the Code Comparison…",
                self._export_comparison,
                lambda: views.compare.isVisible() and views.compare.comparison,
            ),
            add("Export the Codebook…", partial(self._export_table, "codebook", Coding.build_codebook_table)),
            add(
                "Export the Reviewed Decisions…",
                partial(self._export_table, "reviewed", Coding.build_decision_table),
            ),
            add(
                "Export the Audit's Decisions…",
                partial(self._export_table, "audit", partial(Coding.build_decision_table, audit=True)),
            ),
        ]
        for button in views.view_buttons:
            panel.add_action(
                MenuId.VIEW, f"Codebook: {button.text()}", button.click, enabled=self._has_coding
            )

    def _has_coding(self) -> bool:
        return self._shell.workspace.current("coding") is not None

    def _add_action(
        self,
        text: str,
        slot: Callable[[], object],
        enabled: Callable[[], object] = lambda: True,
        shortcut: str = "",
    ) -> QAction:
        return self._panel.add_action(
            MenuId.CODEBOOK, text, slot, shortcut, lambda: self._has_coding() and enabled()
        )

    def _add_separator(self) -> None:
        self._shell.menus.get_menu(MenuId.CODEBOOK).addSeparator()

    def _can_add_to_report(self) -> bool:
        query = self._views.compare.query
        return bool(query and query not in get_report_settings(self._shell.workspace.current("coding"))["by"])

    def _add_to_report(self) -> None:
        if (query := self._views.compare.query) and (item := self._shell.workspace.current("coding")):
            self._views.report.show_item(item.id)
            self._views.report.add_query(query)
            self._shell.show_status("Added to the report")

    def _export_report(self) -> None:
        """Export the report. If it has no comparisons, include the visible one."""
        if item := self._shell.workspace.current("coding"):
            settings, compare_view = get_report_settings(item), self._views.compare
            if not settings["by"] and compare_view.isVisible() and compare_view.query:
                settings["by"] = [compare_view.query]
            self._shell.export(
                CodingReport, item.name, first=".html", make=partial(create_report, item.value, settings)
            )

    def _export_coding(self, suffix: str) -> None:
        if item := self._shell.workspace.current("coding"):
            self._shell.export(item.value, item.name, first=suffix)

    def _export_comparison(self) -> None:
        if comparison := self._views.compare.comparison:
            self._shell.export(comparison, f"Codes by {comparison.column}", first=".xlsx")

    def _export_table(self, name: str, build_table: Callable[[Coding], pl.DataFrame]) -> None:
        if item := self._shell.workspace.current("coding"):
            self._shell.export(pl.DataFrame, name, first=".csv", make=lambda _: build_table(item.value))
