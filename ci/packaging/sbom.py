"""Usage: sbom.py DIST_INFO DSC...

Writes the licences of the libraries that are linked into the wheel's programs, and a CycloneDX bill
of materials, into an unpacked wheel. Each DSC is a Debian source package, unpacked beside it.
"""

import json
import shutil
import sys
from email import message_from_string
from pathlib import Path
from typing import Any
from urllib.parse import quote

# Of libmd, only SHA-1 (public domain) and SHA-2 are linked.
LICENCES = {"cjson": ("MIT", "LICENSE"), "libmd": ("BSD-3-Clause", "COPYING")}


def add_library(dsc: Path, info: Path) -> dict[str, Any]:
    text = dsc.read_text()
    fields = message_from_string(text[text.index("Format:") :])
    name, version = fields["Source"], fields["Version"]
    licence, file = LICENCES[name]
    (info / "licenses" / name).mkdir(parents=True)
    shutil.copyfile(dsc.parent / name / file, info / "licenses" / name / file)
    purl = f"pkg:deb/debian/{name}@{quote(version)}?arch=source"
    sources = (line.split() for line in fields["Checksums-Sha256"].strip().splitlines())
    return {
        "type": "library",
        "bom-ref": purl,
        "name": name,
        "version": version,
        "purl": purl,
        "licenses": [{"license": {"id": licence}}],
        "externalReferences": [
            {
                "type": "source-distribution",
                "url": archive,
                "hashes": [{"alg": "SHA-256", "content": digest}],
            }
            for digest, _, archive in sources
        ],
    }


def main() -> None:
    info, *dscs = map(Path, sys.argv[1:])
    metadata = message_from_string((info / "METADATA").read_text("utf-8"))
    libraries = [add_library(dsc, info) for dsc in dscs]
    name, version = metadata["Name"], metadata["Version"]
    bill = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": {"type": "application", "bom-ref": name, "name": name, "version": version}
        },
        "components": libraries,
        "dependencies": [{"ref": name, "dependsOn": [each["bom-ref"] for each in libraries]}],
    }
    (info / "sboms").mkdir()
    (info / "sboms/glovebox.cdx.json").write_text(json.dumps(bill, indent=2) + "\n")


if __name__ == "__main__":
    main()
