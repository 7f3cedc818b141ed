def median(values):
    return sorted(values)[len(values) // 2]


print("checking")
assert median([1, 2, 3, 4]) == 2.5, "even lengths need the mean of two"
