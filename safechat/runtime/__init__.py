"""What the three methods share to load and run: storage, adapters, compiling and sessions."""

import os

# ONNX Runtime reports to Microsoft unless this is set before it loads. Its API for the same comes
# too late to stop the first event.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
