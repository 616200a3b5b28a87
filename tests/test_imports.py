import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import jaxdr
from tests.method import for_methods

PACKAGE = Path(jaxdr.__file__).parent
LEVELS = {"_core": 0, "neighbors": 1, "compare": 3, "storage": 3}
LEVELS |= {
    "single_cell": 3,
    "analysis": 3,
    "plot": 4,
    "estimators": 4,
    "_command": 5,
    "__main__": 5,
}
FAMILIES = {"embedding", "clustering", "text", "selection"}
GROUPS = ["values", "runtime", "arrays", "sparse", "checks", "ops", "loop"]
OPS = ["linalg", "geometry", "graph", "pairs", "radius"]
FILES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def imports_of(path):
    """Each imported name, as its dotted parts."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name.split(".") for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), each.name] for each in node.names)


def place_of(path):
    return list(path.relative_to(PACKAGE).with_suffix("").parts)


def test_imports_run_one_way():
    for path in FILES:
        for name in imports_of(path):
            if name[0] == "jaxdr" and name[1:] != ["__version__"]:
                assert LEVELS.get(name[1], 2) <= LEVELS.get(place_of(path)[0], 2), (path, name)


def test_each_group_of_the_core_imports_only_those_below_it():
    in_core = [
        path for path in FILES if place_of(path)[0] == "_core" and path.parent.name != "_core"
    ]
    assert {place_of(path)[1] for path in in_core} == set(GROUPS)
    assert list(PACKAGE.glob("_core/*.py")) == [PACKAGE / "_core/__init__.py"]
    for path in in_core:
        for name in imports_of(path):
            if name[0] == "jaxdr":
                assert GROUPS.index(name[2]) <= GROUPS.index(place_of(path)[1]), (path, name)
            if name[2:3] == ["ops"] == place_of(path)[1:2] and path.parent.name != "ops":
                assert OPS.index(name[3]) <= OPS.index(place_of(path)[2]), (path, name)


def test_a_method_imports_the_core_through_its_front_door():
    for path in FILES:
        if place_of(path)[0] in FAMILIES | {"quality", "standardize"}:
            assert [name for name in imports_of(path) if "_core" in name and len(name) > 3] == []


def test_the_front_door_holds_nothing_that_pads_or_decides_how_to_compile():
    doors = [PACKAGE / "_core/__init__.py", *PACKAGE.glob("_core/*/__init__.py")]
    machinery = {"padding", "sizes", "new_rows", "runtime"}
    handed_on = {
        name[-1] for door in doors for name in imports_of(door) if machinery & set(name[:-1])
    }
    what_it_is_for = {"compiled", "Role", "Work", "at_full_precision"}
    hardware = {"tuning", "takes_plain_form", "on_every_device"}
    refusals = {"check_memory", "check_room", "DEFAULT_MAX_BYTES"}
    assert handed_on == what_it_is_for | hardware | refusals | {"stage", "show_progress"}


def test_the_operations_are_few_and_each_has_a_user():
    names = [name[-1] for name in imports_of(PACKAGE / "_core/ops/__init__.py")]
    source = "".join(path.read_text("utf-8") for path in FILES)
    assert len(names) <= 100
    assert [name for name in names if not re.search(rf"\bops\.{name}\b", source)] == []


@for_methods()
def test_a_methods_functions_are_plain_and_on_one_page(method):
    pieces = ["prepare", "init", "step", "loss", "finish"] * method.is_iterative
    functions = [inspect.unwrap(getattr(method.module, name)) for name in ["fit", *pieces]]
    assert [each.__qualname__ for each in functions] == ["fit", *pieces]
    assert len({inspect.getfile(each) for each in functions}) == 1


def test_a_method_reaches_another_only_by_its_public_names():
    for path in FILES:
        own = place_of(path)
        for name in imports_of(path):
            if own[0] in FAMILIES and name[0] == "jaxdr" and name[1] in FAMILIES:
                is_private = any(part.startswith("_") for part in name[3:])
                assert name[1:3] == own[:2] or not is_private, (path, name)


def test_no_algorithm_runs_through_scikit_learn_or_scipy():
    for path in FILES:
        for name in imports_of(path):
            if place_of(path)[0] != "estimators":
                assert name[0] != "sklearn", (path, name)
                assert name[0] != "scipy" or name[1:] == ["sparse"], (path, name)


def test_importing_loads_no_extra():
    extras = {"matplotlib", "sklearn", "narwhals", "pandas", "anndata", "duckdb", "pyarrow"}
    code = f"import sys, jaxdr; assert not {extras} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent).returncode == 0
