"""Errors in the shape that OpenAI's clients expect."""

import json
import re
from typing import Any

from django.http import HttpRequest, JsonResponse
from pydantic import BaseModel

from turnkeep.api.root import explain

_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorOut(BaseModel):
    error: ErrorDetail


class ChatError(Exception):
    """A failure that sending the same request again would only pay for again."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.document = _document(status, code, message)


def explain_as_openai(request: HttpRequest, error: Any) -> JsonResponse:
    if isinstance(error, ChatError):
        return JsonResponse(
            error.document, status=error.status, headers={"x-should-retry": "false"}
        )
    problem = explain(request, error)
    status = 400 if problem.status_code == 422 else problem.status_code
    document = _document(status, _CODES.get(status), json.loads(problem.content)["detail"])
    headers = {name: value for name, value in problem.items() if name != "Content-Type"}
    return JsonResponse(document, status=status, headers=headers)


def _document(status: int, code: str | None, message: str) -> dict[str, Any]:
    ours = status == 424 or status >= 500
    kind = "server_error" if ours else "invalid_request_error"
    field = None if ours else re.match(r"([a-z_][\w.]*): ", message)
    detail = ErrorDetail(
        message=message,
        type="rate_limit_error" if status == 429 else kind,
        param=field[1] if field else None,
        code=code,
    )
    return ErrorOut(error=detail).model_dump()
