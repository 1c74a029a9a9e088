"""Start JupyterLab as its folder's order.json says. This also runs in images, so it imports nothing of ours."""

import json
import os
import socket
import sys
import sysconfig
import tempfile
from pathlib import Path


def main(own: Path) -> None:
    spec = json.loads((own / "order.json").read_bytes())
    for name in ("JUPYTER_TOKEN", "JUPYTER_TOKEN_FILE", "JUPYTER_PORT"):
        os.environ.pop(name, None)
    # The runtime folder holds the key that signs cookies. Were it shared, one seat's cookie would open another.
    private = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR")
    os.environ.update(spec["env"], JUPYTER_PREFER_ENV_PATH="1", **{name: str(own / name.lower()) for name in private})

    if spec["engine"]:
        Path.home().mkdir(exist_ok=True)
    if spec["engine"] == "bubblewrap":
        _let_pip_install_at_home()
    additions = [os.path.join(spec["workspace"], "labkit", "server"), os.environ.get("JUPYTER_CONFIG_PATH")]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, additions))

    # Or each person is first asked whether to fetch Jupyter's news.
    quiet = own / "jupyter_config_dir" / "labconfig" / "page_config.json"
    quiet.parent.mkdir(parents=True, exist_ok=True)
    quiet.write_text(json.dumps({"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}))

    from jupyterlab.labapp import LabApp

    port = _free_port(spec["ip"], spec["port"])
    settings = {
        "IdentityProvider.token": spec["token"],
        "ServerApp.root_dir": spec["workspace"],
        "ServerApp.ip": spec["ip"],
        "ServerApp.port": port,
        "ServerApp.port_retries": 0,
        "ServerApp.base_url": "/",
        "ServerApp.certfile": "",
        "ServerApp.keyfile": "",
        "ServerApp.allow_root": True,
        # A proxy in front may call us by any name.
        "ServerApp.allow_remote_access": True,
        "ServerApp.open_browser": False,
        "LanguageServerManager.autodetect": False,
        "LabApp.open_browser": False,
        "LabApp.default_url": "/lab/tree/start_here.ipynb",
        # Seats share one installation, which none of them should change.
        "LabApp.extension_manager": "readonly",
        "NotebookNotary.data_dir": own,
    }
    if spec["hidden"]:
        # A kernel sends its outputs to anyone who connects to its port. These sockets are in the seat's own /tmp.
        os.environ["JUPYTER_RUNTIME_DIR"] = tempfile.mkdtemp(dir="/tmp")
        settings |= {"KernelManager.transport": "ipc", "ServerApp.cookie_secret_file": own / "cookie_secret"}
    (own / "port").write_text(str(port))
    # As arguments, these beat a site's own settings. As this list is not the process's, `ps` does not show them.
    server = LabApp.initialize_server([f"--{name}={value}" for name, value in settings.items()])
    # That file would hold the token, and be readable by all.
    server.no_browser_open_file = True
    server.start()


def _let_pip_install_at_home() -> None:
    """The installed packages are read-only, and `pip install --user` does not work in a virtual environment."""
    prefix = Path.home() / ".local"
    packages = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    packages.mkdir(parents=True, exist_ok=True)
    os.environ["PIP_PREFIX"] = str(prefix)
    for name, folder in (
        ("PYTHONPATH", packages),
        ("PATH", Path(sysconfig.get_path("scripts", vars={"base": prefix}))),
    ):
        os.environ[name] = os.pathsep.join(filter(None, [os.environ.get(name), str(folder)]))


def _free_port(ip: str, wanted: int) -> int:
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    try:
        with socket.create_server((ip, wanted), family=family) as trial:
            return int(trial.getsockname()[1])
    except OSError:
        if not wanted:
            raise
        return _free_port(ip, 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
