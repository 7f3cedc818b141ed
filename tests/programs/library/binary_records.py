import array
import mmap
import struct

RECORD = struct.Struct("<Hd")
with open("prices.bin", "wb") as file:
    for day, price in enumerate(get_prices(symbol="ACME", days=20)):
        file.write(RECORD.pack(day, price))
with open("prices.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
    RECORD.pack_into(mapped, 0, 0, 1.5)
    mapped.flush()
    prices = array.array("d", (price for _, price in RECORD.iter_unpack(mapped[:])))
print(prices[:3], len(prices))
