"""Parts of the requests that these tests send."""

import base64

ECHO = ["echo", {"name": "aecho", "async": True}]


def encode(content):
    return base64.b64encode(content).decode()


def tag(name, value):
    return {"$type": name, "value": value}
