"""Files saved by a release must load and give the recorded results. Never regenerate them."""

import json

import pytest
from formats.format_fixtures import FIXTURE_DIRECTORY, summarize_file

from lmstudio.core.serialization.migrations import FORMAT_VERSION

FIXTURE_PATHS = sorted(FIXTURE_DIRECTORY.glob("version-*/*.lm*"))


def to_approx(value):
    if isinstance(value, dict):
        return {key: to_approx(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_approx(item) for item in value]
    return pytest.approx(value, rel=1e-5) if isinstance(value, float) else value


@pytest.mark.parametrize("path", FIXTURE_PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_released_file_matches_recorded_contents(path):
    expected = json.loads(path.with_name("contents.json").read_text("utf-8"))
    assert summarize_file(path) == to_approx(expected[path.name])


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_version_has_fixtures_for_all_formats(version):
    suffixes = {path.suffix for path in FIXTURE_PATHS if path.parent.name == f"version-{version}"}
    assert suffixes == {".lmmodel", ".lmtopics", ".lmproject"}
