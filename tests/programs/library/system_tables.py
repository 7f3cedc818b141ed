import mimetypes
import platform

for name in ("a.xlsx", "a.md", "a.webp", "a.js", "a.tar.gz"):
    print(mimetypes.guess_type(name))
print(len(mimetypes.types_map), platform.freedesktop_os_release()["ID"])
