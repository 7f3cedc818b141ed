import math
from decimal import Decimal, getcontext
from fractions import Fraction

getcontext().prec = 40
print(Decimal(2).sqrt(), sum(Fraction(1, n) for n in range(1, 20)), (1 + 2j) ** 2)
print(f"{math.comb(100, 50):,}", pow(3, 10**18, 10**9 + 7))
[math.factorial(60), 0.1 + 0.2, 1.0, 1e300]
