"""A dependency that limits single routes of FastAPI."""

from typing import Unpack

from fastapi import HTTPException, Request, Response

from ._client import AsyncClient
from ._gate import LimitOptions
from ._results import Decision
from .asgi import _AsyncGate

__all__ = ["RateLimit"]


class RateLimit:
    """Use it as `Depends(RateLimit(client, rule="5/m"))`. Its value is the decision, or None for a free request."""

    def __init__(self, client: AsyncClient, **options: Unpack[LimitOptions]) -> None:
        self._gate = _AsyncGate(client, options)

    async def __call__(self, request: Request, response: Response) -> Decision | None:
        verdict = await self._gate.admit(request.scope)
        if verdict.status:
            raise HTTPException(verdict.status, verdict.body, verdict.headers)
        response.headers.update(verdict.headers)
        return verdict.decision
