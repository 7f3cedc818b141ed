import locale
import sys
import textwrap
import unicodedata

text = "Crème brûlée, Straße, 東京, Привет, 👩‍🔬"
with open("note.txt", "w") as file:
    file.write(text)
print(open("note.txt", "rb").read(), sys.stdout.encoding, locale.getpreferredencoding())
print(unicodedata.normalize("NFKD", text).encode("ascii", "ignore"), "\N{SNOWMAN}")
print("東京".encode("shift_jis"), "€".encode("cp1252"), "bücher.example".encode("idna"))
print(textwrap.fill(text.upper(), 16))
