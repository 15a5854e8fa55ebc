"""How a design stores its columns is private to its package."""

import ast
from pathlib import Path

import linkfit


def test_only_the_design_package_touches_storage_and_entries():
    root = Path(linkfit.__file__).parent
    users = {
        path.relative_to(root)
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in ("storage", "entries")
    }
    assert {path for path in users if path.parts[0] != "design"} == set()
    assert Path("design/design.py") in users  # A rename must not leave this test idle.
