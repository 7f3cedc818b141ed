import contextlib
import io
import os
import sys

sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
print("text", 1, None, sep="|", end="!\n", flush=True)
for byte in "→ split\n".encode():
    sys.stdout.buffer.write(bytes([byte]))
sys.stdout.flush()
os.write(sys.stdout.fileno(), b"by descriptor\n")
with contextlib.redirect_stdout(io.StringIO()) as captured:
    print("captured")
sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
print(captured.getvalue().upper(), sys.stdout.isatty())
