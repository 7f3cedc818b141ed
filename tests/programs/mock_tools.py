"""The tools of a small imaginary company. Both sides of the comparison call these."""

import collections
import datetime
import random

INPUTS = {"quarter": "Q3", "threshold": 250.0, "regions": ["north", "south"], "user": {"id": 7}}
ASYNC_TOOLS = ["fetch_user", "fetch_orders", "get_quote", "translate"]
SYNC_TOOLS = [
    "list_employees",
    "get_expenses",
    "get_budget",
    "list_orders",
    "get_weather",
    "get_prices",
    "search",
    "fetch_page",
    "read_logs",
    "send_email",
    "flaky_lookup",
    "crm.get-contact",
]
TOOLS = SYNC_TOOLS + [{"name": name, "async": True} for name in ASYNC_TOOLS]

NAMES = ["Ada", "Björn", "Chen", "Dalia", "Émile", "Farah", "Gus", "Hana", "Ivo", "Jun"]
WEATHER = {"Oslo": -3.5, "Lima": 22.0, "Kyoto": 9.25, "São Paulo": 27.5}
PAGE = """<html><head><title>Plans &amp; prices</title></head><body>
<a href="/docs?page=2#top">Docs</a> <a href="https://example.org/blog">Blog</a>
<table><tr><th>Plan</th><th>Price</th></tr><tr><td>Solo</td><td>€9</td></tr>
<tr><td>Team</td><td>€49</td></tr></table></body></html>"""


class Refusal(Exception):
    """Has a JSON-RPC error's code and message."""


class Company:
    """One run's tools. `calls` records what was asked."""

    def __init__(self):
        self.calls = []
        self.attempts = collections.Counter()

    def answer(self, tool, args):
        """Return the `result` or `error` member of the answer."""
        self.calls.append([tool, args])
        try:
            return {"result": getattr(self, tool.replace(".", "_").replace("-", "_"))(**args)}
        except Refusal as refusal:
            code, message = refusal.args
            return {"error": {"code": code, "message": message, "data": args}}

    def list_employees(self, department=None):
        everyone = [
            {"id": i, "name": name, "level": i % 3 + 1, "department": ["eng", "sales"][i % 2]}
            for i, name in enumerate(NAMES)
        ]
        return [each for each in everyone if department in (None, each["department"])]

    def get_expenses(self, employee_id, quarter):
        dice = random.Random(f"{employee_id}{quarter}")
        return [
            {
                "category": dice.choice(["travel", "meals", "books"]),
                "amount": dice.randrange(500, 60000) / 100,
                "date": f"2024-0{dice.randint(7, 9)}-{dice.randint(10, 28)}",
            }
            for _ in range(dice.randint(2, 8))
        ]

    def get_budget(self, level):
        return {"travel": 300 * level}

    def list_orders(self, cursor=0, limit=25):
        orders = [self.order(number) for number in range(cursor, min(cursor + limit, 120))]
        return {"orders": orders, "next": cursor + limit if cursor + limit < 120 else None}

    def order(self, number):
        dice = random.Random(number)
        placed = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)
        return {
            "id": number,
            "customer": dice.choice(NAMES),
            "region": dice.choice(["north", "south", "west"]),
            "total": f"{dice.randrange(100, 50000) / 100:.2f}",
            "placed": (placed + datetime.timedelta(hours=13 * number)).isoformat(),
        }

    def get_weather(self, city):
        if city not in WEATHER:
            raise Refusal(404, f"unknown city {city}")
        return {"city": city, "celsius": WEATHER[city]}

    def get_prices(self, symbol, days=60):
        dice = random.Random(symbol)
        return [round(100 + day / 3 + dice.uniform(-4, 4), 2) for day in range(days)]

    def search(self, query, limit=3):
        return [{"title": f"{query} #{n}", "url": f"https://example.org/{n}"} for n in range(limit)]

    def fetch_page(self, url):
        return PAGE

    def read_logs(self, lines):
        dice = random.Random(1)
        return "".join(
            f"10.0.{dice.randrange(3)}.{dice.randrange(9)} [12/Mar/2024:10:{n % 60:02}:00 +0000] "
            f'"GET /{dice.choice(["cart", "login", "api/items"])}" '
            f"{dice.choice([200, 200, 200, 404, 500])} {dice.randrange(900)}ms\n"
            for n in range(lines)
        )

    def send_email(self, to, body):
        return None

    def flaky_lookup(self, key):
        self.attempts[key] += 1
        if self.attempts[key] < 3:
            raise Refusal(429, "slow down")
        return key.upper()

    def crm_get_contact(self, name):
        return {"name": name, "phone": None, "account": 2**64 + len(name), "score": 1.0}

    def fetch_user(self, id):
        if not 0 <= id < len(NAMES):
            raise Refusal(404, f"no user {id}")
        return {"id": id, "name": NAMES[id]}

    def fetch_orders(self, customer):
        return [each for each in map(self.order, range(120)) if each["customer"] == customer]

    def get_quote(self, item):
        return random.Random(item).randrange(1000)

    def translate(self, text, to):
        return f"[{to}] {text[::-1]}"
