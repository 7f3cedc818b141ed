import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

data = open("sales.csv", "rb").read()
print([module.decompress(module.compress(data)) == data for module in (gzip, bz2, lzma)])
buffer = io.BytesIO()
with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
    tar.add("sales.csv")
buffer.seek(0)
with tarfile.open(fileobj=buffer) as tar:
    tar.extraction_filter = getattr(tarfile, "data_filter", None)
    tar.extractall("unpacked")
print(os.listdir("unpacked"))
os.makedirs("out/archives")
with zipfile.ZipFile("out/archives/sales.zip", "w") as archive:
    archive.writestr(zipfile.ZipInfo("sales.csv"), data)
