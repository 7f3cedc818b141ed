import cProfile
import pstats
import resource
import time
import timeit
import tracemalloc


def squares():
    return [n * n for n in range(1000)]


tracemalloc.start()
kept = squares()
print(tracemalloc.get_traced_memory()[1] > 8000)
tracemalloc.stop()
print(timeit.timeit("squares()", globals=globals(), number=5) > 0, time.process_time() > 0)
with cProfile.Profile() as profile:
    squares()
print("squares" in pstats.Stats(profile).get_stats_profile().func_profiles)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 0)
