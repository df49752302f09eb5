"""Break each condition of each judge on purpose, and list the changes that no test notices."""

import ast
import copy
import importlib.machinery
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

import slurmfault._cluster.cluster  # noqa: F401 (once, and not for each mutant)

ROOT = Path(__file__).parents[1]
JUDGES = {
    "_check/judge.py": "check/test_judging.py",
    "_check/work/kept.py": "check/test_kept.py",
    "_check/work/clocks.py": "check/test_kept.py",
    "_audit/judge.py": "audit/test_judging.py",
}
_OPPOSITES = {"any": "all", "all": "any"}


def replacements(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.BoolOp):
        for index in range(len(node.values)):
            rest = node.values[:index] + node.values[index + 1 :]
            yield ast.BoolOp(node.op, rest) if rest[1:] else rest[0]
    elif isinstance(node, ast.Compare):
        yield ast.UnaryOp(ast.Not(), node)
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in _OPPOSITES:
        yield ast.Call(ast.Name(_OPPOSITES[node.func.id], ast.Load()), node.args, [])
    elif isinstance(node, ast.FunctionDef) and ".rule(" in "".join(
        map(ast.unparse, node.decorator_list)
    ):
        silent = copy.copy(node)
        silent.body = [ast.Return(ast.Constant(None))]
        yield silent


def is_noticed(path: Path, tree: ast.Module, old: ast.AST, new: ast.AST, tests: str) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0

    class Swap(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return new if node is old else self.generic_visit(node)

    code = compile(ast.fix_missing_locations(Swap().visit(tree)), path, "exec")
    loader = importlib.machinery.SourceFileLoader
    usual = loader.get_code
    loader.get_code = lambda self, name: code if self.path == str(path) else usual(self, name)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    options = ["-x", "--assert=plain", "--tb=no", "-p", "no:cacheprovider"]
    os._exit(pytest.main([*options, str(ROOT / "tests" / tests)]))


def main() -> int:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    made = missed = 0
    for name in sys.argv[1:] or JUDGES:
        path = ROOT / "harness/slurmfault" / name
        tree = ast.parse(path.read_text())
        if is_noticed(path, tree, tree, tree, JUDGES[name]):
            sys.exit(f"tests/{JUDGES[name]} fails as it is.")
        for node in ast.walk(tree):
            for new in replacements(node):
                made += 1
                if not is_noticed(path, tree, node, new, JUDGES[name]):
                    missed += 1
                    print(f"{name}:{node.lineno}: {ast.unparse(new)[:150]}", flush=True)
    print(f"Of {made} changes, no test noticed {missed}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
