"""Standalone figures of a comparison, the shares of topics or codes, or the map, with the user's options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from textwrap import fill
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lmstudio.charts.comparison_charts import SmallMultiples
from lmstudio.charts.labels import get_label_kwargs, sanitize_label, select_largest
from lmstudio.charts.map_figure import MapFigure
from lmstudio.charts.style import LIGHT, create_figure, get_series_color
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.findings import isolate_text, replace_isolates
from lmstudio.core.comparison.group_comparison import get_unit
from lmstudio.core.errors import OptionError
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.topic_model import Topic

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type FigureSubject = Comparison | Clustering | Coding | MapFigure

CENTIMETERS_PER_INCH = 2.54
MIN_CENTIMETERS, MAX_CENTIMETERS = 5, 100
_MAX_BARS, _MAX_TEXT_LENGTH = 60, 400
_TITLE_CHARACTERS_PER_INCH, _CAPTION_CHARACTERS_PER_INCH = 11.5, 15
_GREYSCALE_SERIES_COLOR = "#707070"
_LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)


@dataclass(frozen=True)
class FigureOptions:
    """The user's options, where None selects the default. `size` is (width, height) in centimetres."""

    title: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    caption: str | None = None
    size: tuple[float, float] | None = None
    topics: Sequence[int | str] | None = None
    greyscale: bool = False

    def __post_init__(self) -> None:
        size = self.size
        if size is not None and (
            np.shape(size) != (2,) or not all(MIN_CENTIMETERS <= side <= MAX_CENTIMETERS for side in size)
        ):
            raise OptionError(
                f"`size` must be (width, height) from {MIN_CENTIMETERS} to {MAX_CENTIMETERS} cm, got {size}"
            )


def figure(
    subject: Comparison | Clustering | Coding,
    *,
    kind: Literal["shares", "map"] = "shares",
    title: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    caption: str | None = None,
    size: tuple[float, float] | None = None,
    topics: Sequence[int | str] | None = None,
    greyscale: bool = False,
) -> Figure:
    """Draw a comparison, the shares of topics or codes, or a clustering's map, for export as an image.

    A text that is None gets its default, and an empty one is omitted. `size` is the width and height in
    centimetres. `topics` has the ids or names of the topics, words or codes to draw, in order.
    """
    options = FigureOptions(title, x_label, y_label, caption, size, topics, greyscale)
    if kind == "map" and isinstance(subject, Clustering):
        return create_subject_figure(MapFigure.from_clustering(subject), options)
    if kind != "shares":
        raise OptionError(f"`kind` must be shares, or map for a clustering, got {kind!r}")
    return create_subject_figure(subject, options)


def list_figure_topics(subject: FigureSubject) -> tuple[Topic, ...]:
    """Return the topics, words or codes that a figure of `subject` can show."""
    if not isinstance(subject, Coding):
        return subject.topics
    ids = [code.id for code in subject.codes]
    return tuple(map(Topic, [*ids, max(ids) + 1], (share.name for share in subject.shares), strict=False))


def compute_figure_height(subject: FigureSubject, topics: Sequence[int | str] | None, width: float) -> float:
    """Return the default height of a figure of `topics` that has the given `width`, both in centimetres."""
    indices, width_inches = _select_topic_indices(subject, topics), width / CENTIMETERS_PER_INCH
    if isinstance(subject, Comparison):
        inches = SmallMultiples(subject, indices, width=width_inches).page_size[1]
    else:
        inches = 0.6 * width_inches if isinstance(subject, MapFigure) else 0.5 + 0.32 * len(indices)
    # The title and the caption take more lines in a narrow figure.
    inches += max(0.9, 5 / width_inches)
    return min(max(inches * CENTIMETERS_PER_INCH, MIN_CENTIMETERS), MAX_CENTIMETERS)


def resolve_figure_options(subject: FigureSubject, options: FigureOptions) -> FigureOptions:
    """Return `options` with the defaults for `subject` in place of None, and `topics` as ids."""
    indices, topics = _select_topic_indices(subject, options.topics), list_figure_topics(subject)
    x_label, caption, width = "", "", 8 * CENTIMETERS_PER_INCH
    if isinstance(subject, Comparison):
        charts = SmallMultiples(subject, indices)
        measure, caption = subject.measure, f"{subject.verdict} {charts.legend_text}"
        width = charts.page_size[0] * CENTIMETERS_PER_INCH
    elif isinstance(subject, MapFigure):
        measure, caption = f"Map of the {get_unit(subject.clustering)}s", subject.caption
    elif isinstance(subject, Coding):
        measure, x_label = "Codes", f"Share of the {subject.unit}s, "
        x_label += "with 95% intervals" if subject.audit else "unchecked"
    else:
        measure, x_label = "Topics", f"Share of the {get_unit(subject)}s"
    source = subject.corpus.question or subject.corpus.name
    title = f"{isolate_text(source)}{':' * (source[-1:] not in '?:.')} {measure}"
    size = width, compute_figure_height(subject, options.topics, width)
    defaults = FigureOptions(title, x_label, "", caption, size)
    values = {name: value for name, value in vars(options).items() if value is not None}
    return replace(replace(defaults, **values), topics=[topics[index].id for index in indices])


def create_subject_figure(subject: FigureSubject, options: FigureOptions | None = None) -> Figure:
    """Create the figure of `subject`. Its tests and shares do not depend on `options.topics`."""
    options = options or FigureOptions()
    indices = _select_topic_indices(subject, options.topics)
    options = resolve_figure_options(subject, options)
    width, height = (side / CENTIMETERS_PER_INCH for side in options.size or ())
    color = _GREYSCALE_SERIES_COLOR if options.greyscale else None

    def draw(axes: Axes) -> None:
        if isinstance(subject, Comparison):
            SmallMultiples(subject, indices, color, width).draw(axes)
        elif isinstance(subject, MapFigure):
            subject.draw(axes, indices, options.greyscale)
        else:
            _draw_shares(axes, subject, indices, color)
        style = get_label_kwargs()
        axes.set_xlabel(_wrap_text(options.x_label, width * _CAPTION_CHARACTERS_PER_INCH * 0.7), **style)
        axes.set_ylabel(_wrap_text(options.y_label, height * _CAPTION_CHARACTERS_PER_INCH * 0.7), **style)
        style |= {"x": 0.01, "ha": "left", "multialignment": "left"}
        if title := _wrap_text(options.title, width * _TITLE_CHARACTERS_PER_INCH):
            axes.figure.suptitle(title, fontsize=10.5, **style)
        if caption := _wrap_text(options.caption, width * _CAPTION_CHARACTERS_PER_INCH):
            axes.figure.supxlabel(caption, fontsize=8.5, color=LIGHT.muted, **style)

    figure = create_figure(draw, (width, height))
    if options.greyscale:
        _convert_to_greyscale(figure)
    return figure


def _select_topic_indices(subject: FigureSubject, selection: Sequence[int | str] | None) -> list[int]:
    """Return the index of each id or name in `selection`. None selects the largest, or all on a map."""
    topics = list_figure_topics(subject)
    if selection is None:
        if isinstance(subject, MapFigure):
            return list(range(len(topics)))
        sizes = subject.counts.sum(axis=0) if isinstance(subject, Comparison) else _get_shares(subject)
        return [int(index) for index in select_largest(sizes, _MAX_BARS)]
    indices: dict[int | str, int] = {
        key: index for index, topic in enumerate(topics) for key in (topic.id, topic.name)
    }
    keys = [selection] if isinstance(selection, int | str) else list(selection)
    if not keys:
        raise OptionError("`topics` must have at least one id or name")
    if unknown_keys := [key for key in keys if key not in indices]:
        raise OptionError(f"invalid `topics`: no topic has the id or name {unknown_keys[0]!r}")
    return list(dict.fromkeys(indices[key] for key in keys))


def _get_shares(subject: Clustering | Coding) -> Any:
    if isinstance(subject, Coding):
        return np.array([share.share for share in subject.shares])
    return subject.fitted.sizes / max(int(subject.fitted.sizes.sum()), 1)


def _draw_shares(axes: Axes, subject: Clustering | Coding, indices: list[int], color: str | None) -> None:
    """Draw a bar for each of `indices`, with the 95% interval of an audited code."""
    from matplotlib.ticker import PercentFormatter

    topics, shares = list_figure_topics(subject), _get_shares(subject)
    for row, index in enumerate(indices):
        axes.barh(row, end := shares[index], 0.6, color=color or get_series_color(topics[index].color_index))
        code_share = subject.shares[index] if isinstance(subject, Coding) else None
        if code_share and code_share.low is not None and code_share.high is not None:
            axes.plot([code_share.low, end := code_share.high], [row, row], color=LIGHT.text, lw=1.2)
        axes.annotate(
            f"{shares[index]:.0%}", (end, row), (4, 0), textcoords="offset points", va="center", size=9
        )
    names = [sanitize_label(topics[index].name, 36) for index in indices]
    axes.set_yticks(range(len(indices)), names, **get_label_kwargs())
    axes.margins(x=0.12)
    axes.set(xlim=(0, None), ylim=(len(indices) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False, axis="y")
    axes.grid(axis="x", color=LIGHT.line, linewidth=0.7)


def _wrap_text(text: str | None, line_length: float) -> str:
    return fill(sanitize_label(replace_isolates(text or ""), _MAX_TEXT_LENGTH), max(int(line_length), 1))


def _convert_to_greyscale(figure: Figure) -> None:
    """Replace the color of every artist of `figure` with the grey of the same luminance."""
    from matplotlib.collections import Collection
    from matplotlib.colors import to_rgba_array
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.text import Text

    for artist_class in (Text, Line2D, Patch, Collection):
        for artist in figure.findobj(artist_class):
            for name in ["color"] if artist_class in (Text, Line2D) else ["facecolor", "edgecolor"]:
                colors = to_rgba_array(getattr(artist, f"get_{name}")()).copy()
                colors[:, :3] = (colors[:, :3] @ _LUMINANCE_WEIGHTS).clip(0, 1)[:, None]
                artist.set(**{name: colors if artist_class is Collection else tuple(colors[0])})
