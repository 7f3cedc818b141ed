import os

import matplotlib.pyplot as plt

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3))
left.plot(get_prices(symbol="ACME"), label="ACME")
left.set_title(r"Price in € and $\sigma^2$")
left.legend()
cities = ["Oslo", "Lima", "São Paulo"]
right.bar(cities, [get_weather(city=city)["celsius"] for city in cities])
figure.tight_layout()
os.makedirs("out", exist_ok=True)
plt.savefig("out/chart.png", dpi=80)
print(plt.imread("out/chart.png").shape)
