"""Usage: back_to_back.py COUNT. Sends that many runs through two brokers, at full speed."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

REQUEST = b'{"id":1,"method":"execute","params":{"code":"1 + 1"}}'


def send_runs(count):
    with subprocess.Popen(["glovebox", "serve", "--stdio"], stdin=-1, stdout=-1) as broker:
        for _ in range(count):
            broker.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(REQUEST), REQUEST))
            broker.stdin.flush()
            size = int(broker.stdout.readline().split(b":")[1])
            response = json.loads(broker.stdout.read(len(b"\r\n") + size))
            assert response.get("result", {}).get("value") == 2, response


count, began = int(sys.argv[1]), time.monotonic()
with ThreadPoolExecutor() as threads:
    list(threads.map(send_runs, [count // 2] * 2))
print(f"{count} runs, {count / (time.monotonic() - began):.0f} a second, and none failed")
