import calendar
import time
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

placed = datetime.fromisoformat(list_orders(cursor=55, limit=1)["orders"][0]["placed"])
for zone in ("Europe/Oslo", "America/Los_Angeles", "Asia/Kolkata"):
    print((placed + timedelta(days=1)).astimezone(ZoneInfo(zone)).strftime("%a %d %b %H:%M %Z"))
print("Asia/Tokyo" in available_timezones(), time.strptime("2024-02-29", "%Y-%m-%d").tm_yday)
print(calendar.month(2024, 2), date.today().year >= 2024, datetime.now().astimezone().utcoffset())
