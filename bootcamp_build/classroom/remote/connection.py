"""Requests to one seat's `labkit/server/remote.py`. Its owner controls the answers, so all are bounded."""

import asyncio
import io
import ssl
from collections.abc import Callable, Mapping
from functools import cache
from typing import IO, Annotated, TypeVar

import httpx2
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from bootcamp_build.classroom.reports import one_line

_ANSWER_SECONDS = 5
# A seat waits up to 20 s for a browser to save.
_WORK_SECONDS = 60
_DOWNLOAD_SECONDS = 1800
_LARGEST_REPLY = 2**23
_CAUSES = {
    403: "it refuses its token",
    404: "nothing answers at its address: its pod is not running, or an older bootcamp built its image",
    413: "the ingress refuses so large a request; raise its limit on the size of a body",
    502: "its pod is not ready",
    503: "its pod is not ready",
}

_Line = Annotated[str, AfterValidator(one_line)]


class Unreachable(OSError):
    """The seat gave no proper answer."""


class Status(BaseModel):
    """`reports` has each file's text and time, if the seat has it."""

    version: int
    kernels: Annotated[int, Field(ge=0, le=10**6)]
    last_activity: _Line
    reports: Mapping[str, tuple[str, float] | None]


class Outcome(BaseModel):
    """What a seat did. With `lacks`, it needs those files first."""

    error: _Line = ""
    lacks: list[str] = []
    changed: list[_Line] = []
    beside: list[_Line] = []
    backup: _Line = ""
    moved: list[_Line] = []


_Reply = TypeVar("_Reply", Status, Outcome)


@cache
def _trusted_certificates() -> ssl.SSLContext:
    """The system's, or those in SSL_CERT_FILE. Loading them takes too long to do for each seat."""
    return ssl.create_default_context()


class Connection:
    def __init__(self, site: str, token: str) -> None:
        # Nothing is decompressed, so the limits on size hold.
        headers = {"Authorization": f"token {token}", "Accept-Encoding": "identity"}
        timeout = httpx2.Timeout(_WORK_SECONDS, connect=_ANSWER_SECONDS)
        self._client = httpx2.AsyncClient(
            base_url=f"{site}labkit/", headers=headers, timeout=timeout, verify=_trusted_certificates()
        )
        self._status: Status | None = None
        self._etag = ""

    async def close(self) -> None:
        await self._client.aclose()

    async def status(self) -> tuple[Status, bool]:
        """Return it, and whether it has changed since the last call."""
        body = io.BytesIO()
        request = self._client.build_request("GET", "status", headers={"If-None-Match": self._etag})
        response = await self._send(request, body, _LARGEST_REPLY, _ANSWER_SECONDS)
        if self._status and response.status_code == httpx2.codes.NOT_MODIFIED:
            return self._status, False
        self._status = _parse(Status, body)
        self._etag = response.headers.get("ETag", "").encode("ascii", "replace").decode()[:100]
        return self._status, True

    async def deliver(self, pack: Callable[[tuple[str, ...]], bytes]) -> Outcome:
        """Offer a version of the course, and then send the files that the seat lacks."""
        outcome = await self._ask("PUT", "course", pack(()))
        if outcome.lacks:
            outcome = await self._ask("PUT", "course", pack(tuple(outcome.lacks)))
        if outcome.lacks:
            raise Unreachable("it did not take the files that it asked for")
        return outcome

    async def reset(self, lesson_id: str) -> Outcome:
        return await self._ask("POST", "reset", lesson_id.encode())

    async def save_open_files(self) -> None:
        await self._ask("POST", "save", b"")

    async def download(self, part: str, file: IO[bytes], limit: float) -> None:
        await self._send(self._client.build_request("GET", part), file, limit, _DOWNLOAD_SECONDS)

    async def _ask(self, method: str, path: str, content: bytes) -> Outcome:
        body = io.BytesIO()
        await self._send(self._client.build_request(method, path, content=content), body, _LARGEST_REPLY, _WORK_SECONDS)
        outcome = _parse(Outcome, body)
        if outcome.error:
            raise OSError(outcome.error)
        return outcome

    async def _send(self, request: httpx2.Request, body: IO[bytes], limit: float, seconds: float) -> httpx2.Response:
        try:
            async with asyncio.timeout(seconds):
                response = await self._client.send(request, stream=True)
                try:
                    async for chunk in response.aiter_raw():
                        if body.tell() + len(chunk) > limit:
                            raise Unreachable(f"it sends more than {limit / 1e6:,.0f} MB")
                        body.write(chunk)
                finally:
                    await response.aclose()
        except (TimeoutError, httpx2.TimeoutException):
            raise Unreachable("it does not answer in time") from None
        except httpx2.HTTPError as error:
            raise Unreachable(one_line(str(error)) or "the connection broke") from None
        if response.status_code not in (httpx2.codes.OK, httpx2.codes.NOT_MODIFIED):
            raise Unreachable(_CAUSES.get(response.status_code, f"it answers with status {response.status_code}"))
        return response


def _parse(kind: type[_Reply], body: io.BytesIO) -> _Reply:
    try:
        return kind.model_validate_json(body.getvalue())
    except ValidationError:
        raise Unreachable("its answer is not a seat's") from None
