import email
import email.policy
import mimetypes
import xml.etree.ElementTree as ET
from email.message import EmailMessage
from email.utils import make_msgid, parseaddr
from http import HTTPStatus
from xml.dom import minidom

root = ET.Element("staff")
for person in list_employees(department="eng"):
    ET.SubElement(root, "person", level=str(person["level"])).text = person["name"]
document = minidom.parseString(ET.tostring(root)).toprettyxml(indent=" ")
message = EmailMessage()
message["Subject"], message["Message-ID"] = "Équipe", make_msgid()
message.set_content(document)
parsed = email.message_from_bytes(bytes(message), policy=email.policy.default)
print(
    parsed["Subject"],
    [e.text for e in ET.fromstring(parsed.get_content()).findall("*[@level='1']")],
)
print(parseaddr("Ada <ada@example.org>"), mimetypes.guess_type("a.png"), HTTPStatus(404).phrase)
