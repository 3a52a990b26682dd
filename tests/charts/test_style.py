import pytest
from matplotlib.colors import to_rgb

from lmstudio.charts.style import DARK, LIGHT, create_figure, get_axes_theme, get_series_color


def compute_luminance(color):
    """Return the relative luminance of `color`, as WCAG defines it."""
    linear = [
        channel / 12.92 if channel <= 0.04045 else ((channel + 0.055) / 1.055) ** 2.4
        for channel in to_rgb(color)
    ]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("theme", [LIGHT, DARK])
def test_theme_text_meets_wcag_contrast(theme):
    for foreground in (theme.text, theme.muted, theme.accent, theme.warning):
        for background in (theme.card, theme.window, theme.sidebar):
            darker, lighter = sorted(map(compute_luminance, (foreground, background)))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (foreground, background)


def test_get_series_color_is_unique_per_index():
    assert len({get_series_color(index) for index in range(200)}) == 200


def test_create_figure_applies_dark_text_color():
    (axes,) = create_figure(lambda axes: axes.text(0, 0, "note"), theme=DARK).axes
    assert (get_axes_theme(axes), axes.texts[0].get_color()) == (DARK, DARK.text)
