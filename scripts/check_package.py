"""Install the package from a wheel and from a git URL, and run the demo on each."""

import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "build", "--outdir", scratch, CHECKOUT, cwd=scratch)
        (wheel,) = Path(scratch).glob("*.whl")
        for name, source in (("wheel", wheel), ("git", f"git+{CHECKOUT.as_uri()}")):
            programs = Path(scratch, name, "bin")
            run(sys.executable, "-m", "venv", programs.parent, cwd=scratch)
            run(
                programs / "pip", "install", "-c", CHECKOUT / "constraints.txt", source, cwd=scratch
            )
            run(programs / "amber", "demo", cwd=scratch)
            print(f"Installed from {name}, and the demo ran.")


if __name__ == "__main__":
    main()
