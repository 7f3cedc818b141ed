missing = [name for name in ("quarter", "year") if name not in globals()]
if missing:
    print("missing inputs:", missing)
    exit(2)
