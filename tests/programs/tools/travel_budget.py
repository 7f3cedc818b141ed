over = []
budgets = {}
for person in list_employees():
    level = person["level"]
    if level not in budgets:
        budgets[level] = get_budget(level=level)["travel"]
    expenses = get_expenses(employee_id=person["id"], quarter=quarter)
    spent = sum(e["amount"] for e in expenses if e["category"] == "travel")
    if spent > budgets[level]:
        over.append({"name": person["name"], "by": round(spent - budgets[level], 2)})
        print(f"{person['name']:<8} spent {spent:8.2f} of {budgets[level]}")
over
