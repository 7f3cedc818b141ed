import configparser
import getpass
import os
import platform
import tomllib
from pathlib import Path

settings = tomllib.loads(Path("settings.toml").read_text())
config = configparser.ConfigParser()
config["limits"] = {key: str(value) for key, value in settings["limits"].items()}
path = Path.home() / ".config" / "export.ini"
path.parent.mkdir(exist_ok=True)
with path.open("w") as file:
    config.write(file)
print(open(os.path.expanduser("~/.config/export.ini")).read())
print(platform.system(), bool(platform.platform()), bool(getpass.getuser()), os.cpu_count() > 0)
print(os.environ.get("API_KEY", "no key"), Path(__file__).resolve().parent.is_dir())
