import sqlite3

db = sqlite3.connect("orders.db")
db.row_factory = sqlite3.Row
db.execute("PRAGMA journal_mode=WAL")
with db:
    db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, region, total REAL, placed)")
    db.executemany(
        "INSERT INTO orders VALUES (:id, :customer, :region, :total, :placed)",
        list_orders(limit=120)["orders"],
    )
db.execute("VACUUM")
query = """SELECT customer, round(sum(total), 2) AS spent,
                  rank() OVER (ORDER BY sum(total) DESC) AS place
           FROM orders GROUP BY customer ORDER BY place LIMIT 3"""
rows = [dict(row) for row in db.execute(query)]
db.close()
print(*rows, sep="\n")
