"""Serves a plan over HTTP with the Open Inference Protocol, on Ray Serve.

taut serve model.taut --replicas 2 --max-batch 32
"""

from ._deploy import application, run
from ._settings import Settings

__all__ = ["Settings", "application", "run"]
