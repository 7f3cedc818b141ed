import ipaddress
import re
import statistics
from collections import Counter
from datetime import datetime

LINE = re.compile(
    r'(?P<ip>\S+) \[(?P<when>.+?)\] "GET (?P<path>\S+)" (?P<status>\d+) (?P<ms>\d+)ms'
)
hits = [m.groupdict() for m in LINE.finditer(read_logs(lines=8000))]
office = ipaddress.ip_network("10.0.1.0/24")
print("from the office:", sum(ipaddress.ip_address(h["ip"]) in office for h in hits))
print("errors:", Counter(h["path"] for h in hits if h["status"] == "500").most_common())
print("p95:", statistics.quantiles([int(h["ms"]) for h in hits], n=20)[-1])
print("last:", datetime.strptime(hits[-1]["when"], "%d/%b/%Y:%H:%M:%S %z"))
