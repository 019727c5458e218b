from pathlib import Path

from stainsvc.cli.wildcards import expand_wildcards


def test_paths_are_expanded_but_not_brackets_or_the_patterns_of_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.svs", "a1.svs", "a[1].svs"):
        Path(name).touch()
    assert expand_wildcards(["--force", "*.svs"]) == ["--force", "a1.svs", "a[1].svs", "b.svs"]
    assert expand_wildcards(["~"]) == [str(Path.home())]
    untouched = ["a[1].svs", "--image", "*.svs", "*.ndpi", "http://127.0.0.1/?a", ""]
    assert expand_wildcards(untouched) == untouched


def test_text_is_never_taken_for_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("done").touch()
    untouched = ["--note", "~ half is blurred", "--reference", "~", "--text", "don?", "~root", "~$a.svs"]
    assert expand_wildcards(untouched) == untouched
