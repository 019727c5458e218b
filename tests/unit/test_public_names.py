"""What `import stainsvc` offers."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import stainsvc
from tests.docs.markdown import TOP


def test_the_reference_lists_the_public_names_and_no_others():
    rows = re.findall(r"(?m)^\| (`.*?) \|", (TOP / "docs/python.md").read_text(encoding="utf-8"))
    assert sorted(re.findall(r"`(\w+)", " ".join(rows))) == sorted(stainsvc.__all__)


@pytest.mark.parametrize("name", sorted({*stainsvc.__all__} - {"__version__"}))
def test_a_public_name_has_a_docstring_and_type_checkers_see_it(name):
    public = getattr(stainsvc, name)
    assert public.__doc__
    assert not public.__doc__.startswith(f"{name}("), "a dataclass makes that one up"
    tree = ast.parse(Path(stainsvc.__file__).read_text(encoding="utf-8"))
    homes = {each.asname: node.module for node in ast.walk(tree) if type(node) is ast.ImportFrom for each in node.names}
    assert public.__module__.startswith(homes[name])


def test_without_torch_help_and_importing_all_work_and_a_name_that_needs_it_says_so():
    code = """if True:  # torch is hidden from the finder, since SciPy trips over None in sys.modules
        from importlib.machinery import PathFinder
        find = PathFinder.find_spec
        PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
        from stainsvc import *
        import stainsvc
        help(stainsvc)
        from stainsvc import TileDataset
    """
    process = subprocess.run([sys.executable, "-X", "utf8", "-c", code], capture_output=True, encoding="utf-8")
    assert "NormalizedReader" in process.stdout
    assert "pip install" in process.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "remedy"),
    [
        ("normalize", ["out"], {"formt": "tiff"}, "Did you mean 'format'"),
        ("normalize", ["out"], {"templat": None}, "Did you mean 'template'"),
        ("fit", [], {"sparsity": 0.1}, "It takes slide, method, .* go in `options`"),
        ("fit", [], {"format": "tiff"}, "It takes slide, .* exclude, source_mpp, crop, framing, fill_damage"),
        ("NormalizedReader", [], {"quick_overveiw": True}, "Did you mean 'quick_overview'"),
    ],
)
def test_a_misspelt_keyword_is_refused_before_the_slide_is_opened(name, arguments, keywords, remedy):
    with pytest.raises(stainsvc.StainsvcError, match=rf"{name}\(\) has no argument '{next(iter(keywords))}'. {remedy}"):
        getattr(stainsvc, name)("absent.svs", *arguments, **keywords)
