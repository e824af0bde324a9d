"""The benchmark's survey still runs, and leaves no setting out."""

from pathlib import Path

import pytest

import timing
from survey import ranking
from survey.features import FEATURES
from survey.interfaces import FromC, FromPython
from survey.sizes import SMALL


def test_every_setting_has_a_feature():
    ranking.check_coverage()


def test_a_setting_with_no_feature_is_named(monkeypatch):
    monkeypatch.delitem(FEATURES, "10,000 stop sequences")
    with pytest.raises(SystemExit, match=r"uses stop_sequences$"):
        ranking.check_coverage()


def test_every_feature_draws_alike_from_c_and_from_python(monkeypatch, tmp_path):
    monkeypatch.setattr(timing, "BIN", Path.cwd())
    monkeypatch.setattr(ranking, "PASSES", 1)
    interfaces = {"C": FromC(), "Python": FromPython()}
    for name, script in FEATURES.items():
        assert ranking.time_script(script(SMALL), interfaces, tmp_path).bytes > 0, name


def test_only_time_that_outgrows_both_bytes_and_floor_is_growth():
    small = ranking.Figures(us=1, floor_us=1, bytes=10)
    assert ranking.Figures(us=64, floor_us=8, bytes=80).growth_from(small) == 8
    assert ranking.Figures(us=16, floor_us=16, bytes=80).growth_from(small) == 1
    assert ranking.Figures(us=8, floor_us=2, bytes=80).growth_from(small) == 1
