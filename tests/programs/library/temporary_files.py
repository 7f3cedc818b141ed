import filecmp
import glob
import os
import shutil
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    root = Path(folder)
    (root / "a/b").mkdir(parents=True)
    shutil.copy2("sales.csv", root / "a/b")
    shutil.copytree(root / "a", root / "copy")
    shutil.move(root / "copy/b/sales.csv", root / "moved.csv")
    (root / "link.csv").symlink_to("moved.csv")
    os.chmod(root / "moved.csv", 0o600)
    print(sorted(glob.glob("**/*.csv", root_dir=root, recursive=True)))
    print(filecmp.cmp("sales.csv", root / "link.csv"), shutil.disk_usage(root).free > 0)
with tempfile.NamedTemporaryFile("w+") as named, tempfile.TemporaryFile() as unnamed:
    print(named.write("é"), unnamed.write(b"xy"), os.fsync(unnamed.fileno()), root.exists())
