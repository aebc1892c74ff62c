"""Prints the licences of the code that is linked into berth's programs for a Rust target."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LICENCE_FILES: tuple[str, ...] = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "UNLICENSE")
RULE: str = "=" * 79

INTRODUCTION: str = """\
berth's programs contain the Rust standard library (MIT OR Apache-2.0), and the crates below."""

GLIBC: str = """\
The Linux programs also contain the GNU C Library, under the GNU Lesser General Public License,
version 2.1 or later. Its source and that licence are at https://www.gnu.org/software/libc/.
To link berth with another build of it, run packaging/build in berth's source."""


def cargo(arguments: str) -> str:
    command = ["cargo", *arguments.split(), "--locked", "--quiet"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def licence_texts(directory: Path) -> list[str]:
    files = [it for it in directory.iterdir() if it.name.upper().startswith(LICENCE_FILES)]
    return [it.read_text("utf-8", "replace").strip() for it in sorted(files) if it.is_file()]


def main(target: str) -> None:
    tree = cargo(f"tree --package berth-cli --target {target} --edges normal,no-proc-macro --prefix none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo(f"metadata --format-version 1 --filter-platform {target}"))["packages"]

    print(INTRODUCTION, end="\n\n")
    if "linux" in target:
        print(GLIBC, end="\n\n")
    # Many crates have the same text, which is printed once for them all.
    crates_by_text: dict[str, list[str]] = defaultdict(list)
    for package in packages:
        crate = f"{package['name']} v{package['version']}"
        if crate in linked and package["source"]:
            print(f"{crate}: {package['license']}")
            for text in licence_texts(Path(package["manifest_path"]).parent):
                crates_by_text[text].append(crate)
    for text, crates in crates_by_text.items():
        print("", RULE, *crates, RULE, text, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
