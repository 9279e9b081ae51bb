"""Webhooks and email on failure."""

import socket
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from support.running import clearwell, write

from clearwell.unattended.alerts import Alert, send_alerts

ALERT = Alert.of("orders", "r1", "<!channel> at https://me:hunter2@db.invalid", {"month": "01"})


@pytest.fixture
def mail(monkeypatch):
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            self.append(
                (envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default))
            )
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inbox = Inbox()
    inbox.place = f"127.0.0.1:{port}"
    controller = Controller(inbox, hostname="127.0.0.1", port=port, ready_timeout=60)
    controller.start()
    monkeypatch.setenv("CLEARWELL_SMTP_URL", f"smtp://{inbox.place}")
    yield inbox
    controller.stop()


def test_a_failed_command_alerts_by_webhook_and_email(webhook, mail):
    write(".env", f"HOOK={webhook.url}\n")
    write(
        "p.yaml", "name: p\nsource: '{m}.csv'\non_failure: [env:HOOK, 'mailto:ops@example.org']\n"
    )
    clearwell("run", "p.yaml", "--var", "m=01", "--run-id", "r1", status=1)
    ((post,), ((recipients, message),)) = webhook.posts, mail
    assert (post["pipeline"], post["run_id"], post["variables"]) == ("p", "r1", {"m": "01"})
    assert (recipients, message["Subject"]) == (["ops@example.org"], "Pipeline p failed")
    assert "01.csv" in post["error"]
    assert "01.csv" in message.get_content()

    clearwell("run", "p.yaml", "--var", "m=01", "--dry-run", status=1)
    write("01.csv", "a\n1\n")
    clearwell("run", "p.yaml", "--var", "m=01")
    assert len(webhook.posts) == len(mail) == 1


def test_a_busy_webhook_is_tried_again_and_gets_no_password_or_mention(webhook):
    webhook.statuses = [503]
    send_alerts([webhook.url], ALERT)
    assert len(webhook.posts) == 2
    assert "hunter2" not in str(webhook.posts)
    assert "<!channel>" not in webhook.posts[1]["text"]


def test_one_dead_address_keeps_no_other_back_and_its_secret_is_not_logged(webhook, mail, caplog):
    webhook.statuses = [404]
    send_alerts([webhook.url, "env:NOT_SET", "mailto:ops@example.org"], ALERT)
    assert len(mail) == 1
    assert "answered 404" in caplog.text
    assert "NOT_SET is not set" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_password_is_not_sent_to_a_mail_server_without_tls(mail, monkeypatch, caplog):
    monkeypatch.setenv("CLEARWELL_SMTP_URL", f"smtp://me:hunter2@{mail.place}")
    send_alerts(["mailto:ops@example.org"], ALERT)
    assert not mail
    assert "STARTTLS" in caplog.text
