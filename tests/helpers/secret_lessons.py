"""A lesson that needs a secret. It fails on purpose, so that its working folder is kept and can be searched."""

import hashlib

from support import cell, front

SECRET = "made-up $(value) 0123456789"
NEEDS_A_SECRET = front("tiers: [{name: full, needs: {secrets: [COURSE_LOGIN]}}, {name: offline}]") + cell(f"""
    import hashlib, os, pathlib, tempfile
    value = os.environ["COURSE_LOGIN"]
    assert hashlib.sha256(value.encode()).hexdigest() == "{hashlib.sha256(SECRET.encode()).hexdigest()}"
    scratch, job = pathlib.Path(os.environ["IPYTHONDIR"]).parent, pathlib.Path.cwd().parents[1]
    for path in (*pathlib.Path("/proc").glob("[0-9]*/cmdline"), *scratch.rglob("*"), *job.rglob("*")):
        try:
            assert not path.is_file() or value.encode() not in path.read_bytes(), path
        except OSError:
            pass
    raise SystemError(f"it arrived: {{value}}")
""")
