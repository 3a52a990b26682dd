"""Export of the current clustering as a report, tables, figures or topic directories."""

from collections.abc import Callable

import polars as pl

from lmstudio.core.comparison.report import Report
from lmstudio.core.comparison.topic_tables import share_table, word_table
from lmstudio.core.messages import format_count
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.directory_export import copy_into_folders, find_unused_directory
from lmstudio.core.topics.topic_model import TopicModel
from lmstudio.gui.panels.topics.topic_views import TopicViews
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.report_view import create_report, get_report_settings


class TopicExports:
    def __init__(self, shell: Shell, views: TopicViews, notice: Notice) -> None:
        self._shell, self._views, self._notice = shell, views, notice

    def get_result(self) -> Clustering | TopicModel | None:
        """Return the workspace's result at the selected level. A hidden panel's views can be stale."""
        item = self._shell.workspace.current("clustering")
        return None if item is None else item.value if self._views.level == "topics" else item.value.finest

    def save_model(self) -> None:
        """Save the topics with both of their levels."""
        if item := self._shell.workspace.current("clustering"):
            self._shell.export(item.value, self._get_file_stem(), first=".lmtopics")

    def export_listed(self) -> None:
        """Export the rows of the document list, in its order."""
        rows, view_model = self._views.explore.documents.get_rows(), self._views.view_model
        if view_model and (fitted := view_model.fitted):
            self._export_table("documents", lambda: fitted.table()[rows])

    def get_clustering(self) -> Clustering | None:
        return result if isinstance(result := self.get_result(), Clustering) else None

    def get_passages(self) -> Clustering | None:
        return clustering.passages if (clustering := self.get_clustering()) else None

    def export_result(self, suffix: str) -> None:
        if result := self.get_result():
            self._shell.export(result, self._get_file_stem(), first=suffix)

    def export_report(self, suffix: str) -> None:
        """Export the report as `suffix`. If it has no comparisons, include the visible one."""
        settings = get_report_settings(self._shell.workspace.current("clustering"))
        compare_view = self._views.compare
        if not settings["by"] and compare_view.isVisible() and compare_view.query:
            settings["by"] = [compare_view.query]
        if clustering := self.get_clustering():
            self._shell.export(
                Report,
                self._get_file_stem(),
                first=suffix,
                make=lambda progress: create_report(clustering, settings, progress),
            )

    def export_comparison(self, suffix: str) -> None:
        if comparison := self._views.compare.comparison:
            self._shell.export(comparison, self._get_file_stem(f"by {comparison.column}"), first=suffix)

    def has_chart(self) -> bool:
        views = self._views
        return bool(
            views.explore.map.figure if views.currentWidget() is views.explore else views.get_visible_chart()
        )

    def export_chart(self) -> None:
        """Export the chart of the current page. The map and a comparison open the figure editor first."""
        views = self._views
        if views.currentWidget() is views.explore:
            views.explore.map.edit_figure()
        elif views.currentWidget() is views.compare:
            views.compare.edit_figure()
        elif chart := views.get_visible_chart():
            chart.export(self._get_file_stem(chart.accessibleName().lower()))

    def export_passages(self) -> None:
        if passages := self.get_passages():
            self._shell.export(passages, self._get_file_stem("passages"), first=".xlsx")

    def export_word_table(self) -> None:
        if result := self.get_result():
            self._export_table("topics by words", lambda: word_table(result))

    def export_share_table(self) -> None:
        if clustering := self.get_clustering():
            self._export_table("documents by topics", lambda: share_table(clustering))

    def export_keywords(self) -> None:
        frame = self._views.explore.details.keywords.frame
        self._export_table("keywords", lambda: frame)

    def export_label_table(self) -> None:
        if table := self._views.fit.labels.table:
            self._export_table("by label", table.table)

    def copy_to_directories(self) -> None:
        """Copy the files into a new subdirectory of the selected one, so that nothing is overwritten."""
        clustering = self.get_clustering()
        parent = self._shell.dialogs.ask_directory("Where to Put the Topic Folders")
        if clustering is None or parent is None:
            return
        output_directory = find_unused_directory(parent)
        self._shell.jobs.run(
            "Copying the files",
            lambda progress: copy_into_folders(clustering, output_directory, progress=progress),
            lambda file_count: self._notice.show_hint(
                f"Copied {format_count(file_count, 'document')} into {output_directory}"
            ),
            on_error=self._notice.show_error,
        )

    def _export_table(self, name: str, build_table: Callable[[], pl.DataFrame]) -> None:
        self._shell.export(pl.DataFrame, self._get_file_stem(name), make=lambda _: build_table())

    def _get_file_stem(self, qualifier: str = "") -> str:
        item = self._shell.workspace.current("clustering")
        return (item.name.removesuffix(".lmtopics") if item else "topics") + f", {qualifier}" * bool(
            qualifier
        )
