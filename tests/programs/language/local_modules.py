import importlib
import importlib.util
from pathlib import Path

import pricing

print([pricing.with_tax(100, region) for region in regions])
Path("generated_rules.py").write_text("LIMIT = 3\n")
importlib.invalidate_caches()
print(importlib.import_module("generated_rules").LIMIT, importlib.util.find_spec("no_such_package"))
try:
    import no_such_package as fast
except ImportError as error:
    fast = None
    print(error)
