import streamclust
from streamclust.source import inspecting
from tests.support import planted


def test_a_fit_starts_over_as_a_run_does_when_the_first_rows_mislead(duck, monkeypatch):
    monkeypatch.setattr(inspecting, "HEAD_ROWS", 2048)
    notes = [f"note {row}" if row >= 2500 else "none" for row in range(6000)]
    duck.load("t", planted(6000)[0].append_column("note", [notes]))
    options = {"table": "t", "key": "id", "algorithm": "clope", "max_passes": 1}
    summary = streamclust.fit(duck.dsn, output="model.json", **options)
    assert summary.skipped == {"note": "nearly unique"}
