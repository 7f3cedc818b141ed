import numpy as np

prices = np.array(get_prices(symbol="ACME"))
days = np.arange(len(prices))
(slope, base), *_ = np.linalg.lstsq(np.column_stack([days, np.ones_like(days)]), prices, rcond=None)
print(f"{slope:.4f} {base:.4f}", np.percentile(prices, [5, 95]).round(2), prices.std().round(4))
np.convolve(prices, np.ones(5) / 5, "valid")[:3].round(3).tolist()
