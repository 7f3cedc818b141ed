import json

contact = crm_get_contact({"name": "Émile"})
assert contact == call_tool("crm.get-contact", {"name": "Émile"})
print(json.dumps(contact, indent=2, ensure_ascii=False))
contact
