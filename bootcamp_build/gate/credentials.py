"""The files in which programs keep passwords and keys."""

import re

_CREDENTIALS = re.compile(
    r"(^|/)(\.env(\.(?!(example|sample|template)\b)[\w.-]+)?|\.envrc|[._]netrc|\.pypirc|\.npmrc|\.pgpass"
    r"|\.git-credentials|kaggle\.json|secrets\.(env|toml)|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[^/]+\.(p12|pfx|ppk)"
    r"|\.(ssh|aws|gnupg|kube|docker|ngc)/.*|\.?huggingface/(stored_)?tokens?)$"
)


def is_credentials(path: str) -> bool:
    return bool(_CREDENTIALS.search(path))
