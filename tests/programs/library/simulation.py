import random
import statistics

random.seed(42)
prices = get_prices(symbol="ACME")
slope, _ = statistics.linear_regression(range(len(prices)), prices)
means = sorted(statistics.fmean(random.choices(prices, k=len(prices))) for _ in range(500))
print(f"trend {slope:+.3f} a day, mean between {means[12]:.2f} and {means[-13]:.2f}")
print(statistics.NormalDist.from_samples(prices).cdf(110))
