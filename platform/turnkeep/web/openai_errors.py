"""Errors in the shape that OpenAI's clients expect, for everything under `/v1`."""

import json
import re
from typing import Any

from django.http import HttpResponse, JsonResponse
from pydantic import BaseModel

ROOT = "/v1/"

_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorOut(BaseModel):
    error: ErrorDetail


def error_document(status: int, code: str | None, message: str) -> dict[str, Any]:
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


def as_openai(problem: HttpResponse) -> JsonResponse:
    status = 400 if problem.status_code == 422 else problem.status_code
    document = error_document(status, _CODES.get(status), json.loads(problem.content)["detail"])
    headers = {name: value for name, value in problem.items() if name != "Content-Type"}
    return JsonResponse(document, status=status, headers=headers)
