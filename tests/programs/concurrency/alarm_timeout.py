import signal


def on_alarm(number, frame):
    raise TimeoutError("took too long")


signal.signal(signal.SIGALRM, on_alarm)
signal.setitimer(signal.ITIMER_REAL, 0.05)
try:
    while True:
        pass
except TimeoutError as error:
    print(error)
signal.alarm(0)
print(get_weather(city="Oslo"))
