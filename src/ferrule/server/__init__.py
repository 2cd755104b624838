"""Plain functions as a Handler."""

from ferrule.collector import collector_paused
from ferrule.startup import CORE_LIBRARIES, import_later, import_lightly

with collector_paused():
    import_lightly(*CORE_LIBRARIES)
    import ferrule.server.app  # noqa: F401  (most of what a launch loads)

# Calls need these, and a list doesn't.
import_later("queue", "ferrule.calls.lingering", "ferrule.functions.results", "ferrule.server.signed_state")
