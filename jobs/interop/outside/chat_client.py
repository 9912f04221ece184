"""Requests to OpenAI's chat API, several at once. An outage is waited out, and a wrong setting stops at once."""

import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_before_delay, wait_exponential
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from model.errors import UserError

from ...endpoint_keys import how_to_set_key, key_for
from .replies import Body, Reply

log = logging.getLogger("raymt")

PATIENCE_SECONDS = 300.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15.0
CONNECT_SECONDS, REPLY_SECONDS = 10, 180
CRASHES = 5  # Of one request, before asking whether its sentence is the cause.
SHORTEST_SECRET = 8
TOKENS_PER_BYTE, EXTRA_TOKENS, MOST_TOKENS = 3, 64, 2048  # Of a reply. A model that loops would fill its context.
TRIAL_SENTENCE = "Good morning."
KEPT = "The replies so far are cached, so running again continues from here."

FAILED, REJECTED = Reply("", "error"), Reply("", "rejected", is_refusal=True)


class _Outage(Exception):
    def __init__(self, reason: str, retry_after: float = 0.0, crashes: int = 0) -> None:
        """`crashes` is how much it counts against the request."""
        super().__init__(reason)
        self.retry_after, self.crashes = retry_after, crashes


class _Rejected(UserError):
    """The server found fault with a request: with its sentence, or with what all requests have."""


class _Stopped(Exception):
    """Another thread's error, or an interrupt, has ended the work."""


class ChatClient:
    def __init__(self, url: str, concurrency: int, limit_tokens: bool) -> None:
        self.url, self.concurrency = url, concurrency
        self._has_answered = False
        self._takes_temperature, self._takes_limit = True, limit_tokens
        self._limit_has_sufficed = False
        self._paused_until = 0.0  # For all threads.
        self._warned = -PATIENCE_SECONDS

    def ask(self, bodies: Sequence[Body], on_reply: Callable[[int, Reply], None]) -> None:
        """`on_reply` gets each body's index and reply, on any thread. Requests under way are finished on any error."""
        stopped = threading.Event()

        def work(index: int) -> None:
            try:
                with suppress(_Stopped):
                    on_reply(index, self._reply(session, bodies[index], stopped))
            except BaseException:
                stopped.set()
                raise

        with requests.Session() as session, ThreadPoolExecutor(self.concurrency) as pool:
            session.mount(self.url, HTTPAdapter(pool_maxsize=self.concurrency))
            alone = 0 if self._has_answered else min(1, len(bodies))  # A wrong setting costs one request.
            try:
                for indices in (range(alone), range(alone, len(bodies))):
                    done, _ = wait([pool.submit(work, index) for index in indices], return_when=FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except (KeyboardInterrupt, SystemExit):
                log.info("Waiting for the replies that are under way, to keep them.")
                raise
            finally:
                stopped.set()

    def _reply(self, session: requests.Session, body: Body, stopped: threading.Event) -> Reply:
        """A request is blamed for a failure only if the same with another sentence succeeds."""
        trial = _trial(body)
        crashes = 0

        def post(request: Body) -> Reply:
            if stopped.wait(max(0.0, self._paused_until - time.monotonic())):
                raise _Stopped
            return self._post_with_limit(session, request)

        def attempt() -> Reply:
            nonlocal crashes
            is_suspect = crashes >= CRASHES
            if is_suspect:
                post(trial)
            try:
                return post(body)
            except _Rejected:
                post(trial)
                return REJECTED
            except _Outage as outage:
                if is_suspect and outage.crashes:
                    return FAILED
                crashes += outage.crashes
                raise

        def sleep(seconds: float) -> None:
            stopped.wait(seconds)

        try:
            return Retrying(
                retry=retry_if_exception_type(_Outage),
                stop=stop_before_delay(PATIENCE_SECONDS),
                wait=_pause,
                before_sleep=self._before_pause,
                sleep=sleep,
                reraise=True,
            )(attempt)
        except _Outage as outage:
            raise UserError(f"The endpoint {self.url} keeps failing ({outage}). {KEPT}") from None

    def _before_pause(self, state: RetryCallState) -> None:
        outage, now = _outage_of(state), time.monotonic()
        self._paused_until = max(self._paused_until, now + outage.retry_after)
        if now - self._warned >= PATIENCE_SECONDS:
            self._warned = now
            minutes = PATIENCE_SECONDS / 60
            log.warning(f"The endpoint {self.url} is failing ({outage}). Trying again for up to {minutes:.0f} minutes.")

    def _post_with_limit(self, session: requests.Session, body: Body) -> Reply:
        """A reasoning model needs more tokens than its translation has. Once one is recognised, it gets no limit."""
        if not self._takes_limit:
            return self._post(session, body)
        try:
            reply = self._post(session, _limited(body))
        except _Rejected as rejection:
            if "max_tokens" not in str(rejection):
                raise
            self._takes_limit = False
            return self._post(session, body)
        if reply.finish_reason != "length":
            self._limit_has_sufficed = True
            return reply
        is_reasoning = not reply.content.strip() or "<think" in reply.content
        if not is_reasoning and not self._limit_has_sufficed:  # Some servers show reasoning without its tag.
            self._limit_has_sufficed = self._post(session, _limited(_trial(body))).finish_reason != "length"
        if self._limit_has_sufficed and not is_reasoning:
            return reply
        reply = self._post(session, body)
        if reply.finish_reason != "length":
            self._takes_limit = False
        return reply

    def _post(self, session: requests.Session, body: Body) -> Reply:
        key = key_for(self.url)
        sent = {name: value for name, value in body.items() if name != "temperature" or self._takes_temperature}
        response = self._send(session, sent, key)
        self._has_answered = True
        document = _document(response, key)
        error = document.get("error")
        if isinstance(error, dict) and error.get("param") == "temperature" and "temperature" in sent:
            self._takes_temperature = False  # OpenAI's reasoning models take none.
            return self._post(session, body)
        if response.status_code != 200 or error:
            raise self._failure(response, error, key)
        try:
            return _as_reply(document["choices"][0])
        except (LookupError, TypeError, AttributeError):
            raise UserError(f"{self.url} does not answer as OpenAI's chat API does. Check the URL.") from None

    def _send(self, session: requests.Session, body: Body, key: str | None) -> requests.Response:
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            """Given even without a key, or `requests` would send a password from ~/.netrc."""
            if key:
                request.headers["Authorization"] = f"Bearer {key}"
            return request

        try:
            return session.post(
                f"{self.url}/chat/completions",
                json=body,
                auth=authorize,
                timeout=(CONNECT_SECONDS, REPLY_SECONDS),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            reason = _redacted(_first_cause(error), key)[:200]
            if not self._has_answered:  # More likely a wrong address than an outage.
                raise UserError(
                    f"Cannot reach the endpoint {self.url} ({reason}). Check the URL, and that its server is running."
                ) from None
            raise _Outage(reason, crashes=CRASHES if isinstance(error, requests.ReadTimeout) else 0) from None

    def _failure(self, response: requests.Response, error: Any, key: str | None) -> Exception:
        status, details = response.status_code, error if isinstance(error, dict) else {}
        if status == 401 or (status == 403 and not key):  # Its words are left out, since they may quote part of a key.
            problem = "refuses the key" if key else "needs a key"
            return UserError(f"The endpoint {self.url} {problem} (status {status}). {how_to_set_key(self.url)}")
        words = " ".join(str(details.get("message") or error or _redacted(response.text, key)).split())
        reason = f"status {status}: {words[:200]}" if words else f"status {status}"
        if status == 402 or details.get("code") == "insufficient_quota":
            return UserError(f"The account at {self.url} has no credit left ({reason}). {KEPT}")
        if status in (200, 408, 409, 429) or status >= 500:  # Gateways report their provider's outage with 200.
            return _Outage(reason, _retry_after(response), crashes=int(status in (200, 500, 504)))
        if status in (400, 403, 413, 422):
            return _Rejected(f"The endpoint {self.url} rejects every request ({reason}). Check the name and options.")
        return UserError(
            f"The endpoint {self.url} answers with {reason}. Check the model's name, and the URL: most end in /v1."
        )


def _trial(body: Body) -> Body:
    return {**body, "messages": [*body["messages"][:-1], {"role": "user", "content": TRIAL_SENTENCE}]}


def _limited(body: Body) -> Body:
    sentence = body["messages"][-1]["content"]
    return {**body, "max_tokens": min(TOKENS_PER_BYTE * len(sentence.encode()) + EXTRA_TOKENS, MOST_TOKENS)}


def _outage_of(state: RetryCallState) -> _Outage:
    outage = state.outcome.exception() if state.outcome else None
    assert isinstance(outage, _Outage)
    return outage


def _pause(state: RetryCallState) -> float:
    return max(_outage_of(state).retry_after, wait_exponential(FIRST_PAUSE, max=LONGEST_PAUSE)(state))


def _retry_after(response: requests.Response) -> float:
    """The header holds seconds, which some servers give with a fraction, or a date."""
    header = response.headers.get("Retry-After", "0")
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(header)
    return 0.0


def _first_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__


def _redacted(text: str, key: str | None) -> str:
    """A key of a few letters is a placeholder, such as `none`, and may also be a word of the text."""
    return text.replace(key, "[key]") if key and len(key) >= SHORTEST_SECRET else text


def _document(response: requests.Response, key: str | None) -> dict[str, Any]:
    """Empty unless the response is a JSON object. Some servers quote the request's headers."""
    try:
        document = json.loads(_redacted(json.dumps(response.json()), key))
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _as_reply(choice: dict[str, Any]) -> Reply:
    message = choice["message"]
    content = message.get("content") or ""
    if not isinstance(content, str):  # A list of parts, of which some may be reasoning.
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Reply(content, choice.get("finish_reason"), bool(message.get("refusal")))
