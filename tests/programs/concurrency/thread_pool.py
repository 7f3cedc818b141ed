from concurrent.futures import ThreadPoolExecutor, as_completed

with ThreadPoolExecutor(max_workers=8) as pool:
    futures = {
        pool.submit(get_expenses, employee_id=p["id"], quarter=quarter): p["name"]
        for p in list_employees()
    }
    counts = {futures[future]: len(future.result()) for future in as_completed(futures)}
print(sorted(counts.items()))
