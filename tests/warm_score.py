"""Runs score.py beside it, having imported what each of its processes would import anew."""

import gc
import importlib
import os
import pkgutil
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

if __name__ == "__main__":
    import score

    import gradviz

    for module in pkgutil.walk_packages(gradviz.__path__, "gradviz."):
        if not module.name.startswith(("gradviz.render.notebook", "gradviz.__main__")):
            importlib.import_module(module.name)
    importlib.import_module("keras")
    score.new_shell(load=False)
    gc.freeze()  # A collection in a forked process would otherwise visit, and so copy, every page.
    sys.exit(score.main())
