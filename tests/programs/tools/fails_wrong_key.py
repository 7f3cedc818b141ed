people = list_employees(department="eng")
print(len(people), "engineers")
print([person["email"] for person in people])
