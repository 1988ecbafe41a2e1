"""What `import tensorrt` finds under `python -m taut.tensorrt`, in child processes too."""

import sys

import taut.tensorrt

sys.modules[__name__] = taut.tensorrt
