"""Exercise: turn a request's tokens into the stream that OpenAI's clients read."""

import json
from collections.abc import AsyncIterator, Callable


def event(text: str, token_ids: list[int], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": {"content": text}, "token_ids": token_ids, "finish_reason": finish_reason}
    return f"data: {json.dumps({'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n".encode()


async def stream(
    tokens: AsyncIterator[int], decode: Callable[[list[int]], str], end_token: int | None
) -> AsyncIterator[bytes]:
    reason = "length"
    ### BEGIN SOLUTION: yield an event for each token, and set the reason to "stop" at the end token
    so_far = []
    sent = ""
    async for token in tokens:
        if token == end_token:
            reason = "stop"
            break
        so_far.append(token)
        whole = decode(so_far).rstrip("\ufffd")
        yield event(whole[len(sent) :], [token])
        sent = whole
    ### END SOLUTION
    yield event("", [], reason)
    yield b"data: [DONE]\n\n"
