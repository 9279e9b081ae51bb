"""Turns obstore's errors into a `StorageError` that says what to do, and shows no secret."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from obstore import exceptions

from clearwell.common.redaction import redact
from clearwell.common.storage.signing_in import StorageError
from clearwell.common.storage.urls import StorageUrl

# obstore has the service's status and error code only in the text of its errors.
_STATUS = re.compile(r"status code: (\d{3})\b")
_SERVICE_CODE = re.compile(r"<Code>(\w+)</Code>|\(code: (\w+)\)")
_SYSTEM_ERROR = re.compile(r'message: "([^"]+)"')
_BROKEN_CONNECTION = "HTTP error"
_UNTRUSTED = "InvalidCertificate"
_NO_BUCKET = ("NoSuchBucket", "ContainerNotFound")
_NO_KEY = "NoSuchKey"
_TRANSIENT_STATUSES = (408, 425, 429)

MISSING = "no_such_object"
"""The code of the error for a key that has no object."""
CHANGED = "object_changed"
"""The code of the error for a write whose condition did not hold."""


@contextmanager
def explained(url: StorageUrl, key: str = "") -> Iterator[None]:
    """While inside, a failure of a request about `key` is raised as a `StorageError`."""
    try:
        yield
    except (exceptions.BaseError, OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:  # this machine's disk has failed
            raise
        raise _explanation(url, f"{url.root}/{key}", error) from None


def _explanation(url: StorageUrl, place: str, error: Exception) -> StorageError:
    text = str(error).partition("\n\nDebug source")[0]
    status = int(found[1]) if (found := _STATUS.search(text)) else 0
    code = found[1] or found[2] if (found := _SERVICE_CODE.search(text)) else ""
    if code in _NO_BUCKET:
        return refusal(url, place, status, code)
    if isinstance(error, exceptions.PreconditionError | exceptions.AlreadyExistsError):
        return StorageError(f"{place} has been changed by another writer.", code=CHANGED)
    if isinstance(error, FileNotFoundError):
        return refusal(url, place, status, _NO_KEY)
    if _UNTRUSTED in str(error):
        return untrusted(url)
    if "TimedOut" in str(error) and not status:
        return StorageError(f"{place} failed: the server was silent for too long.", transient=True)
    if not status and not code:
        text += f" ({cause[1]})" if (cause := _SYSTEM_ERROR.search(str(error))) else ""
        return StorageError(f"{place} failed: {redact(text)}", transient=_BROKEN_CONNECTION in text)
    return refusal(url, place, status, code)


def untrusted(url: StorageUrl) -> StorageError:
    """Make the error for a server whose certificate cannot be verified."""
    return StorageError(
        f"The certificate of {url.root} is not trusted. If it is from an authority of your "
        "own, name that one's certificate as `ca_file` in `access`."
    )


def refusal(url: StorageUrl, place: str, status: int, code: str) -> StorageError:
    """Make the error for an answer about `place` with this HTTP status and service's code."""
    if code in _NO_BUCKET:
        return StorageError(f"There is no {url.service.bucket_word} {url.root}. Check its name.")
    if code == _NO_KEY:
        return StorageError(
            f"There is no file {place}. Check its key, in which case counts.", code=MISSING
        )
    # The rest of the answer is left out, as it may repeat a token or a signature.
    answer = f"{status or ''} {code}".strip()
    refused = status in (401, 403) or code == "AccessDenied"
    advice = " Check the credentials, and what they allow." if refused else ""
    return StorageError(
        f"{url.service.title} answered {answer} for {place}.{advice}",
        transient=status >= 500 or status in _TRANSIENT_STATUSES or code == "RequestTimeout",
    )
