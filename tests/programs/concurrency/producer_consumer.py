import queue
import threading

jobs, lock, highs = queue.Queue(), threading.Lock(), {}


def consume():
    while True:
        symbol = jobs.get()
        high = max(get_prices(symbol=symbol))
        with lock:
            highs[symbol] = high
        jobs.task_done()


for _ in range(4):
    threading.Thread(target=consume, daemon=True).start()
for symbol in ("AAA", "BBB", "CCC", "DDD", "EEE", "FFF"):
    jobs.put(symbol)
jobs.join()
print(sorted(highs.items()))
