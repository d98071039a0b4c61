import graphlib
import subprocess
import sys

import grimp

import dynalane


def test_the_public_names_are_imported_only_on_use():
    script = "import sys, dynalane; print(*(m for m in sys.modules if m.startswith(('dynalane.', 'torch', 'numba'))))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split() == []
    )
    assert all(
        callable(getattr(dynalane, name)) and getattr(dynalane, name).__doc__ for name in dynalane.__all__
    )
    assert set(dynalane.__all__) <= set(dir(dynalane))


def test_no_module_imports_itself_through_others():
    """import-linter compares siblings, so it misses a circle through a package's own ``__init__``."""
    graph = grimp.build_graph("dynalane", cache_dir=None)
    modules = graph.modules - {"dynalane"}  # it names the public functions for type checkers only
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    assert modules <= set(graphlib.TopologicalSorter(imports).static_order())
