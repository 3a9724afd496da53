"""Our copy of DLPack's layout agrees with the header that PyTorch ships."""

import importlib.util
import re
import subprocess
from pathlib import Path

OURS = Path(__file__).resolve().parents[2] / "include" / "gridfuse" / "detail" / "dlpack.h"


def printed(header, expressions, folder):
    lines = "".join(f'printf("%zu ", (size_t)({each}));' for each in expressions)
    source = f'#include <stddef.h>\n#include <stdio.h>\n#include "{header}"\nint main() {{{lines}}}'
    program = folder / "print"
    subprocess.run(["c++", "-xc++", "-", "-o", program], input=source, text=True, check=True)
    return dict(zip(expressions, subprocess.check_output(program).split(), strict=True))


def test_constants_sizes_and_offsets(tmp_path):
    text = OURS.read_text()
    expressions = re.findall(r"(\w+) = \d", text)
    for body, name in re.findall(r"typedef struct \w* ?\{(.*?)\} (\w+);", text, re.DOTALL):
        fields = re.findall(r"(\w+)(?:\)\(.*\))?;", body)
        expressions += [f"sizeof({name})", *(f"offsetof({name}, {field})" for field in fields)]
    assert "offsetof(DLManagedTensorVersioned, deleter)" in expressions
    theirs = Path(importlib.util.find_spec("torch").origin).parent / "include" / "ATen" / "dlpack.h"
    assert printed(OURS, expressions, tmp_path) == printed(theirs, expressions, tmp_path)
