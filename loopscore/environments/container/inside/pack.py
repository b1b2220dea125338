"""Copy the Python that runs this into the kit that holds it, with all that the steward needs.

The copy brings its own C library and loader, so it runs in any image. It needs a Python for Linux.
"""

import compileall
import encodings.ascii
import encodings.idna
import encodings.latin_1
import encodings.utf_8_sig  # noqa: F401  Python would load these only when they are used
import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path


def pack(kit: Path) -> None:
    library = kit / "lib"
    sys.path.append(str(library))
    importlib.import_module("loopscore.environments.container.inside.steward")
    binaries = [Path("/proc/self/exe").resolve()]  # sys.executable may be a script, as in the Action
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__file__", None) or kit)
        if file.is_relative_to(kit) or not file.is_file() or name != getattr(module.__spec__, "name", None):
            continue
        folders = name.split(".") if file.stem == "__init__" else name.split(".")[:-1]
        library.joinpath(*folders).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, library.joinpath(*folders, file.name))
        binaries += [file] if file.suffix == ".so" else []
    (kit / "bin").mkdir()  # some builds look for their library in ../lib
    shutil.copy(binaries[0], kit / "bin/python")
    (kit / "bin/python._pth").write_text("../lib\n")  # it then reads no variable, and no other folder
    for binary in binaries:
        needed = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
        for name, path in re.findall(r"^\s*(?:(\S+) => )?(/.*) \(0x", needed, re.MULTILINE):
            name = os.path.basename(name or path)
            shutil.copy(path, kit / "loader" if name.startswith("ld-") else library / name)
    compileall.compile_dir(library, quiet=2)
    owner = kit.stat()
    for path in kit.rglob("*"):
        os.chown(path, owner.st_uid, owner.st_gid)


if __name__ == "__main__":
    pack(Path(sys.argv[1]))
