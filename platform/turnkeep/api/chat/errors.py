"""What the chat routes raise, and how any error of theirs is answered."""

from typing import Any

from django.http import HttpRequest, JsonResponse
from django.utils.log import log_response

from turnkeep.api.root import explain
from turnkeep.web.openai_errors import as_openai, error_document
from turnkeep.web.problems import server_error


class ChatError(Exception):
    """A failure that sending the same request again would only pay for again."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.document = error_document(status, code, message)


def explain_as_openai(request: HttpRequest, error: Any) -> JsonResponse:
    if isinstance(error, ChatError):
        return JsonResponse(
            error.document, status=error.status, headers={"x-should-retry": "false"}
        )
    try:
        return as_openai(explain(request, error))
    except Exception as fault:  # Django would answer it with a problem document.
        response = as_openai(server_error(request))
        log_response(
            "Internal Server Error: %s",
            request.path,
            response=response,
            request=request,
            exception=fault,
        )
        return response
