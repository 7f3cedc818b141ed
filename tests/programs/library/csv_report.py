import csv
import os
from collections import Counter

revenue = Counter()
with open("sales.csv", newline="") as file:
    for row in csv.DictReader(file):
        revenue[row["product"]] += int(row["units"] or 0) * float(row["price"])
os.makedirs("out", exist_ok=True)
with open("out/revenue.csv", "w", newline="") as file:
    csv.writer(file).writerows((name, f"{total:.2f}") for name, total in revenue.most_common())
print(os.listdir("out"))
