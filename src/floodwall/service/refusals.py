"""Answers that say why a request was not scored."""

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from floodwall.support.errors import InputError, TooLargeError


class RefusalError(HTTPException):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(status, message, headers)


def busy(reason: str) -> RefusalError:
    return RefusalError(429, f"{reason} Try again.", {"Retry-After": "1"})


def refusal_for(error: HTTPException | InputError) -> Response:
    if isinstance(error, InputError):
        return JSONResponse({"error": str(error)}, 413 if isinstance(error, TooLargeError) else 400)
    hints = {404: "There is no such path. /openapi.json lists them.", 405: "Records go to POST /v1/score."}
    return JSONResponse({"error": hints.get(error.status_code, error.detail)}, error.status_code, error.headers)
