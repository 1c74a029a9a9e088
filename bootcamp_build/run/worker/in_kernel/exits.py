"""Put into words how a program ended."""

import signal


def describe_exit(command: str, status: int) -> str:
    command = " ".join(command.split())
    command = command if len(command) <= 200 else f"{command[:200]} ..."
    # A shell reports a signal as 128 plus its number.
    number = -status if status < 0 else status - 128
    how = f"was killed by {signal.Signals(number).name}" if number in range(1, 32) else f"exited with status {status}"
    return f"`{command}` {how}"


def output_text(*streams: str | bytes | None) -> str:
    texts = (each.decode(errors="replace") if isinstance(each, bytes) else each or "" for each in streams)
    return "".join(texts)[-20_000:]
