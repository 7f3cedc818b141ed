import atexit
import threading

atexit.register(print, "exit handler")
print("main is done")
threading.Timer(0.05, lambda: print("late but not lost")).start()
