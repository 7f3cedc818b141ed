import multiprocessing
import threading
from multiprocessing.dummy import Pool
from multiprocessing.pool import ThreadPool

with ThreadPool(3) as pool:
    print(pool.map(abs, range(-3, 3)), pool.apply_async(pow, (2, 5)).get(60))
with Pool(2) as pool:
    print(sorted(pool.imap_unordered(len, ["a", "bcd"])))

jobs, ready, lock = multiprocessing.Queue(), multiprocessing.Event(), multiprocessing.RLock()
threading.Thread(target=lambda: (ready.wait(), jobs.put({"n": 1}))).start()
with lock, lock:
    ready.set()
print(jobs.get(), jobs.qsize())
slots = multiprocessing.BoundedSemaphore(1)
print(slots.acquire(), slots.acquire(False), slots.acquire(timeout=0.01), slots.release())
try:
    slots.release()
except ValueError as error:
    print(error)

counter = multiprocessing.Value("i", 1)
with counter.get_lock():
    counter.value += 1
print(counter.value)
