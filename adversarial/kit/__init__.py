"""The conformance kit: runs payloads against any implementation, and judges them from outside."""
