import re
import subprocess
import sys
from pathlib import Path

import jaxdr

PACKAGE = Path(jaxdr.__file__).parent
LEVELS = {"_core": 0, "neighbors": 1, "compare": 3, "plot": 3, "storage": 3, "estimators": 3}


def test_imports_run_one_way():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for imported in re.findall(r"from jaxdr(?:\.| import )(\w+)", path.read_text("utf-8")):
            assert LEVELS.get(imported, 2) <= LEVELS.get(own, 2), (path, imported)


def test_importing_loads_no_extra():
    code = "import sys, jaxdr; assert not {'matplotlib', 'sklearn', 'pandas'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent).returncode == 0
