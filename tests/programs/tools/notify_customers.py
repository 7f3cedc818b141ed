from string import Template

letter = Template("Dear $customer,\nyour order #$id of €$total has shipped. 📦")
large = [o for o in list_orders(limit=40)["orders"] if float(o["total"]) > threshold]
for order in large:
    send_email(to=f"{order['customer'].lower()}@example.org", body=letter.substitute(order))
print(f"sent {len(large)} letters for user {user['id']}")
