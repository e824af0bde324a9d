import json
import re
import runpy

FOLDER = "client/python/examples"


def test_every_rule_gives_valid_json_and_match_the_plain_text(capsys, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    runpy.run_path(f"{FOLDER}/grammar.py")["main"]()
    lines = re.findall(r"(.+), (\d+) calls of the target: (.*)", capsys.readouterr().out)
    texts = {label: text for label, _, text in lines}
    calls = {label: int(count) for label, count, _ in lines}
    assert list(texts) == ["no drafts", "match", "token", "block"]
    for text in texts.values():
        types = {name: type(value) for name, value in json.loads(text).items()}
        assert types == {"city": str, "country": str, "coastal": bool}
    assert texts["match"] == texts["no drafts"]
    assert calls["match"] < calls["no drafts"] * 0.75
