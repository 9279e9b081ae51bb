"""Tells a webhook, a mailbox or a function how a run has ended."""

from __future__ import annotations

import inspect
import logging
import socket
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from clearwell.common.errors import DefinitionError
from clearwell.common.options import listed
from clearwell.common.redaction import conceal, redact, redact_values, without_digests
from clearwell.common.wording import plural
from clearwell.connectors.interface.profiles import env_var
from clearwell.connectors.remote.retrying import RemoteError, with_retries
from clearwell.model.step import name_of
from clearwell.runs.run import Run
from clearwell.user_code.awaiting import wait_for
from clearwell.user_code.inspection import explain

log = logging.getLogger(__name__)

_SECONDS = 15
_SMTP_PORTS = {"smtp": 25, "smtps": 465}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
"""A relay here seldom has a certificate that can be checked, and needs none."""


class Alert(msgspec.Struct, kw_only=True):
    """Describe how a run has ended, for a function in `on_success` or `on_failure`.

    A webhook gets the same as JSON, without `run`.

    Attributes:
        pipeline: The pipeline's name.
        run_id: The run's id, or None if it failed before it had one.
        status: "succeeded" or "failed".
        error: What went wrong, or None after a success.
        variables: The run's variables, without secrets.
        text: The whole in a few lines, under the key that chat services show.
        run: The run, with its counts and tables. It is None if no run was started, and for a
            backfill as a whole.
    """

    pipeline: str
    run_id: str | None
    status: Literal["succeeded", "failed"] = "failed"
    error: str | None
    variables: dict[str, Any]
    text: str
    run: Run | None = None

    @classmethod
    def of(
        cls,
        pipeline: str,
        run_id: str | None,
        error: str | None,
        variables: Mapping[str, Any],
        secrets: Collection[str] = (),
        run: Run | None = None,
    ) -> Alert:
        """Make the alert for a failure, or with no `error` for a success.

        It has neither credentials nor the values of the variables named in `secrets`.
        """
        status: Literal["succeeded", "failed"] = "succeeded" if error is None else "failed"
        lines = [f"Pipeline {pipeline} {status}{f' in run {run_id}' if run_id else ''}."]
        if error is not None:
            lines.append(error := redact(error))
        elif run is not None:
            read, rejected = run.manifest.rows_read, run.manifest.rejected
            lines.append(f"{plural(read, 'row')} read, {rejected:,} rejected.")
        return cls(
            pipeline=pipeline,
            run_id=run_id,
            status=status,
            error=error,
            variables=without_digests(redact_values(variables, secrets)),
            # A cell's text can be in the error, and chat services read <...> as a link or mention.
            text="\n".join(lines).replace("<", "\N{FULLWIDTH LESS-THAN SIGN}"),
            run=run,
        )

    def recipients_in(self, options: Any) -> list[Recipient]:
        """List the `on_success` or the `on_failure` of a pipeline or of its `SchedulingOptions`."""
        return listed(options.on_success if self.error is None else options.on_failure)

    def to_dict(self) -> dict[str, Any]:
        """Give what a webhook gets."""
        fields = msgspec.structs.asdict(self)
        del fields["run"]
        return dict(msgspec.to_builtins(fields, enc_hook=str))


Recipient = str | Callable[[Alert], object]


def send_alerts(recipients: Iterable[Recipient], alert: Alert) -> None:
    """Give `alert` to each address or function. One that fails is logged, and the rest go on."""
    for recipient in recipients:
        if callable(recipient):
            _call(recipient, alert)
        else:
            _send(recipient, alert)


def _call(function: Callable[[Alert], object], alert: Alert) -> None:
    try:
        if inspect.iscoroutine(result := function(alert)):
            wait_for(result)
    except (Exception, SystemExit) as error:
        log.warning("The alert function %s failed: %s", name_of(function), redact(explain(error)))


def check_address(address: str) -> None:
    """Raise `DefinitionError` if a setting is lacking that an alert to this address needs."""
    if _destination(address).startswith("mailto:"):
        _mail_server()


def _destination(address: str) -> str:
    return _setting(address[4:]) if address.startswith("env:") else address


def _send(address: str, alert: Alert) -> None:
    try:
        destination = _destination(address)
        if not destination.startswith("mailto:"):
            conceal(urlsplit(destination).path[1:])
        (_mail if destination.startswith("mailto:") else _post)(destination, alert)
    except Exception as error:
        # A webhook's path is its secret, so only the host is named.
        name = address if "://" not in address else urlsplit(address).hostname
        log.warning("The alert to %s could not be sent: %s", name, redact(str(error)))


def _setting(name: str) -> str:
    if value := env_var(name):
        return value
    raise DefinitionError(f"{name} is not set. Set it in the environment or in .env.")


def _post(url: str, alert: Alert) -> None:
    import httpx

    def post() -> None:
        try:
            status = httpx.post(url, json=alert.to_dict(), timeout=_SECONDS).status_code
        except httpx.TransportError as error:
            raise RemoteError(f"The webhook cannot be reached: {error}.", transient=True) from None
        if status >= 300:
            transient = status == 429 or status >= 500
            raise RemoteError(f"The webhook answered {status}.", transient=transient)

    with_retries(post, retries=2)


def _mail_server() -> SplitResult:
    server = urlsplit(_setting("CLEARWELL_SMTP_URL"))
    if server.scheme not in _SMTP_PORTS or not server.hostname:
        raise DefinitionError(
            "CLEARWELL_SMTP_URL must be smtp://USER:PASSWORD@HOST:PORT, or smtps://."
        )
    return server


def _mail(address: str, alert: Alert) -> None:
    import smtplib
    import ssl
    from email.message import EmailMessage
    from email.utils import formatdate

    server = _mail_server()
    message = EmailMessage()
    message["From"] = env_var("CLEARWELL_SMTP_FROM", f"clearwell@{socket.gethostname()}")
    message["To"] = address.removeprefix("mailto:")
    message["Date"] = formatdate()
    message["Subject"] = f"Pipeline {' '.join(alert.pipeline.split())} {alert.status}"
    facts = {"run": alert.run_id or "none was started", **alert.variables}
    news = alert.error or alert.text
    message.set_content("\n".join([news, "", *(f"{k}: {v}" for k, v in facts.items())]))

    tls = ssl.create_default_context()
    destination = str(server.hostname), server.port or _SMTP_PORTS[server.scheme]
    secure = server.scheme == "smtps"
    with (
        smtplib.SMTP_SSL(*destination, timeout=_SECONDS, context=tls)
        if secure
        else smtplib.SMTP(*destination, timeout=_SECONDS)
    ) as connection:
        connection.ehlo_or_helo_if_needed()
        offered = connection.has_extn("starttls") and server.hostname not in _THIS_MACHINE
        if not secure and (offered or server.username):  # a password never travels in the clear
            connection.starttls(context=tls)
        if server.username:
            connection.login(unquote(server.username), unquote(server.password or ""))
        connection.send_message(message)
