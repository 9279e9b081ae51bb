"""Whichever client a user's source calls, the run knows whether a retry can help."""

import urllib.request

import httpx
import pytest
import requests
from support.remote import DROP, Reply
from support.running import fail

CLIENTS = {
    "urllib": urllib.request.urlopen,
    "httpx": lambda url: httpx.get(url).raise_for_status(),
    "requests": lambda url: requests.get(url).raise_for_status(),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("status", "retryable"), [(503, True), (429, True), (404, False)])
def test_a_status(web, client, status, retryable):
    url = web.serve("/rows", Reply(status=status))
    assert fail(lambda: CLIENTS[client](url)).run.manifest.failure.retryable is retryable


@pytest.mark.parametrize("client", CLIENTS)
def test_a_connection_that_is_closed_without_an_answer(web, client):
    url = web.serve("/rows", DROP)
    assert fail(lambda: CLIENTS[client](url)).run.manifest.failure.retryable


def test_a_mistake_in_the_code():
    assert not fail(lambda: {}["rows"]).run.manifest.failure.retryable
