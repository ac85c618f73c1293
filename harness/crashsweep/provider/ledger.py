"""The ledger: decides what each request does, and keeps the record that a trial is judged by.

A request meets these in order: an injected failure, its deadline, its key, a refusal, and then
whatever speaks for its route: a user's fake, a lookup, a vendor's code or the `reply` template.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from email.utils import formatdate
from typing import Any

from crashsweep.analysis.baseline.values import cells
from crashsweep.model.exchange import Call, CallOutcome, Failure
from crashsweep.model.history import Job
from crashsweep.model.secrets import hide_known, redact
from crashsweep.model.target import Provider, Route, Target
from crashsweep.provider import keys, models, replies
from crashsweep.provider.attempt import Attempt, Effect, Memory
from crashsweep.provider.keys import Remembered
from crashsweep.provider.message import Request, Response, host_name
from crashsweep.provider.routes import (
    MAIL,
    Router,
    hosts_of,
    provider_at,
    providers_of,
    resolve,
    with_rules,
)
from crashsweep.provider.stripe import errors as stripe_errors
from crashsweep.provider.stripe import events as stripe_events
from crashsweep.provider.stripe import rules as stripe
from crashsweep.provider.stripe.account import Account

# With the value `none`, a fake says that its success changed nothing.
NO_EFFECT = "Crashsweep-Effect"


@dataclass(frozen=True)
class Answer:
    """A server sends `response` once `takes` seconds have passed, having called `release`."""

    response: Response
    call: Call
    takes: float = 0
    release: Callable[[], None] = lambda: None


class Ledger:
    """Thread-safe. `now` stamps calls and ages keys; `wall` is Unix time."""

    def __init__(self, target: Target, now: Callable[[], float], wall: Callable[[], float]) -> None:
        self._now, self._wall = now, wall
        self._router = Router(target)
        self._stripe = stripe_of(target)
        self._calls_back = bool(target.webhooks)
        self._lock = threading.RLock()
        self.reset({})

    def reset(self, refuse: Mapping[str, int]) -> None:
        """Begin a trial. `refuse` maps routes to the status that each of their attempts gets."""
        with self._lock:
            self._trial = Memory(
                {resolve(name, self._router.routes).name: code for name, code in refuse.items()},
                defaultdict(lambda: Account(self._wall)),
            )
            self.calls: list[Call] = self._trial.calls
            self.effects: list[Effect] = self._trial.effects
            self.undeclared_hosts: list[str] = []
            # For a model's script, which may name the job that it is asked about.
            self.jobs: Sequence[Job] = ()

    def fail_next(self, failure: Failure) -> None:
        with self._lock:
            self._trial.next_failure = failure

    def fail_always(self, failure: Failure) -> None:
        """The next request's route fails like this for `lasts`, or for the rest of the trial."""
        with self._lock:
            self._trial.next_lasting_failure = failure

    @property
    def failure_due(self) -> bool:
        """A failure was asked for, and no request has come to meet it."""
        return bool(self._trial.next_failure or self._trial.next_lasting_failure)

    def receive(self, request: Request) -> Answer | Attempt:
        """Answer a request, or return an `Attempt` for a user's fake to perform and `settle`."""
        attempt = self._attempt(request)
        with self._lock:
            if answer := self._screen(attempt):
                return answer
            attempt.stored = Remembered(attempt.fingerprint, attempt.at)
            if slot := attempt.slot:
                attempt.trial.keys[slot] = attempt.stored
            if attempt.host in self._router.faked and request.method != MAIL:
                return attempt
            return self.settle(attempt, self._perform(attempt))

    def settle(self, attempt: Attempt, response: Response) -> Answer:
        with self._lock:
            trial, route, stored = attempt.trial, attempt.match.route, attempt.stored
            assert stored is not None
            if not (route.effect and response.succeeded):
                if slot := attempt.slot:
                    trial.keys.pop(slot, None)
                outcome = self._outcome(attempt, response.status)
                if attempt.to_stripe and route.effect and stripe_errors.comes_late(response):
                    self._keep_error(attempt, outcome, response)
                answer = self._record(attempt, outcome, response)
                return replace(answer, takes=route.takes)

            if (response.header(NO_EFFECT) or "").lower() == "none":
                stored.response, stored.in_flight = response, False
                answer = self._record(attempt, "replayed", response, stored)
                return replace(answer, takes=route.takes)

            signed = bool(attempt.to_stripe or (self._stripe and not route.host))
            content = response.content if self._calls_back else None
            values = attempt.values if self._calls_back else {}
            version = stripe_events.version_of(attempt.request)
            trial.effects.append(Effect(attempt.at, route, values, content, signed, version))
            gone = attempt.vendor and route.method == "DELETE"
            (trial.deleted.add if gone else trial.deleted.discard)(attempt.resource)
            trial.last_writes[attempt.resource] = stored
            if route.lookup or attempt.vendor:
                trial.objects.add(route.name, attempt.values, attempt.request, response)
            stored.response, stored.effect = response, len(trial.effects)
            stored.references = replies.references_in(response, route, attempt.values)
            answer = self._record(attempt, "effect", response, stored)
            if route.replay_errors and attempt.failure and attempt.failure.status >= 500:
                stored.response = self._failure(attempt, attempt.failure)
            stored.in_flight = route.takes > 0
            return replace(answer, takes=route.takes, release=lambda: self._release(stored))

    def witness(self, route: Route, record: Mapping[str, Any]) -> None:
        """Record an effect that a store has taken, and not the provider."""
        with self._lock:
            at, fields = self._now(), replies.kept_fields(cells(dict(record)))
            self.effects.append(Effect(at, route, {}, None, False, ""))
            number, effect = len(self.calls) + 1, len(self.effects)
            self.calls.append(
                Call(number, at, route.name, route.path, 200, "effect", fields, effect=effect)
            )

    def reject(self, request: Request, status: int, message: str) -> Answer:
        """Record a request that a server could not take."""
        with self._lock:
            return self._reject(self._attempt(request), status, "bad_request", message)

    def _attempt(self, request: Request) -> Attempt:
        match = self._router.match(request)
        provider = self._provider_for(host_name(match.route.host), request)
        if provider and provider.vendor and not match.route.vendor:
            match = replace(match, route=with_rules(match.route, provider.vendor))
        fingerprint = keys.fingerprint(match.route, request, strict=bool(provider))
        return Attempt(self._trial, request, match, self._now(), fingerprint, provider)

    def _provider_for(self, host: str | None, request: Request) -> Provider | None:
        if host is None and None not in self._router.faked and stripe.sent_by_an_sdk(request):
            # The SDK has been pointed at PROVIDER_URL.
            return self._stripe
        provider = self._router.provider_at(host)
        return provider if provider and provider.vendor else None

    def _release(self, stored: Remembered) -> None:
        with self._lock:
            stored.in_flight = False

    def _screen(self, attempt: Attempt) -> Answer | None:
        """The answer, if the request gets no further than the provider's door."""
        trial, name, host = attempt.trial, attempt.match.route.name, attempt.request.host
        failure, trial.next_failure = trial.next_failure, None
        if begun := trial.next_lasting_failure:
            end = math.inf if begun.lasts is None else attempt.at + begun.lasts
            trial.lasting_failures[name] = begun, end
            trial.next_lasting_failure = None

        if host and not self._router.answers_for(host):
            if host not in self.undeclared_hosts:
                self.undeclared_hosts.append(host)
            message = f"No [route] or [provider] of the target names {host}."
            return self._reject(attempt, 403, "undeclared_host", message)

        lasting, end = trial.lasting_failures.get(name, (None, math.inf))
        lasting = lasting if attempt.at <= end else None
        refusal = Failure(trial.refuse[name]) if name in trial.refuse else None
        if lasting and lasting.lasts is None and _is_permanent(lasting.status):
            refusal, lasting = lasting, None
        attempt.failure = failure or lasting
        if attempt.failure and not attempt.failure.acts:
            return self._turn_down(attempt, "failed", attempt.failure)
        if answer := self._check_deadline(attempt) or self._check_repeat(attempt):
            return answer
        return self._turn_down(attempt, "refused", refusal) if refusal else None

    def _turn_down(self, attempt: Attempt, outcome: CallOutcome, failure: Failure) -> Answer:
        response, route = self._failure(attempt, failure), attempt.match.route
        if not (attempt.to_stripe and stripe.stores(failure.status)):
            return self._record(attempt, outcome, response)
        attempt.failure = None
        if failure.status == 402:
            account = attempt.trial.accounts[attempt.account or ""]
            response = account.decline(route, attempt.request) or response
        return self._record(
            attempt, outcome, response, self._keep_error(attempt, outcome, response)
        )

    def _keep_error(self, attempt: Attempt, outcome: CallOutcome, response: Response) -> Remembered:
        """Store an error that had no effect under the request's key, unless that has a result."""
        route, slot = attempt.match.route, attempt.slot
        named = replies.references_in(response, route, attempt.values)
        error = Remembered(attempt.fingerprint, attempt.at, False, response, None, named, outcome)
        if slot and route.replay_errors:
            earlier = attempt.trial.keys.get(slot)
            if not earlier or _expired(earlier, attempt):
                attempt.trial.keys[slot] = error
        return error

    def _check_deadline(self, attempt: Attempt) -> Answer | None:
        source = attempt.match.route.deadline
        if not source or not (stated := keys.value_at(source, attempt.request)):
            return None
        try:
            late = self._wall() > float(stated)
        except ValueError:
            return self._reject(attempt, 400, "bad_deadline", f"{source.name} is not a Unix time.")
        if late:
            return self._reject(attempt, 408, "deadline_passed", f"{source.name} has passed.")
        return None

    def _check_repeat(self, attempt: Attempt) -> Answer | None:
        route, slot, rules = attempt.match.route, attempt.slot, attempt.rules
        if attempt.deletes and attempt.resource in attempt.trial.deleted:
            return self._record(attempt, "rejected", stripe.missing(attempt.request))
        if rules and slot and len(slot[1]) > (rules.longest or math.inf):
            message = f"An idempotency key has at most {rules.longest} characters."
            return self._reject(attempt, 400, "parameter_invalid", message)
        stored = attempt.trial.keys.get(slot) if slot else None
        if stored and stored.in_flight:
            message = "A request with this idempotency key is still in progress."
            return self._reject(attempt, 409, "idempotency_key_in_use", message)
        if stored and _expired(stored, attempt):
            attempt.key_expired, stored = True, None
        same = bool(stored and rules and rules.reused == "replay")
        if stored and not same and stored.fingerprint != attempt.fingerprint:
            message = "This idempotency key was first used with other parameters."
            return self._reject(attempt, 400, "idempotency_error", message)
        if not stored and route.once and attempt.repeats_a_resource:
            return self._reject(attempt, 409, route.once.error, "That has been done already.")
        if not stored and route.idempotency == "natural":
            stored = attempt.trial.last_writes.get(attempt.resource)
        if stored and stored.response and (same or stored.fingerprint == attempt.fingerprint):
            replay = stored.response.with_header("Idempotent-Replayed", "true")
            return self._record(attempt, stored.repeat, replay, stored)
        return None

    def _perform(self, attempt: Attempt) -> Response:
        trial, match = attempt.trial, attempt.match
        request, deleted = attempt.request, attempt.resource in trial.deleted
        if match.finds:
            found = trial.objects.read(match, request, deleted=deleted)
            return found or self._error(attempt, 404, "not_found", "No such object.")
        effect = len(trial.effects) + match.route.effect
        account = trial.accounts[attempt.account or ""] if attempt.to_stripe else None
        if account and (response := account.answer(match.route, request, effect)):
            return response
        if attempt.provider and (response := models.answer(attempt.provider, request, self.jobs)):
            return response
        nested = request.data if isinstance(request.data, dict) else {}
        response = replies.reply_to(match.route, nested | attempt.values, effect)
        if attempt.to_stripe and match.route.method == "GET" and deleted:
            return stripe.once_deleted(request, response)
        return response

    def _outcome(self, attempt: Attempt, status: int) -> CallOutcome:
        """For a request that was performed and had no effect."""
        if status == 429 or status >= 500:
            return "failed"
        if not attempt.match.route.effect:
            return "read"
        # A vendor's errors are about the request. Anyone else's are a way of saying no.
        return "refused" if _is_permanent(status) and not attempt.vendor else "rejected"

    def _error(self, attempt: Attempt, status: int, code: str, message: str) -> Response:
        return replies.error(status, code, message, attempt.vendor)

    def _failure(self, attempt: Attempt, failure: Failure) -> Response:
        phrase = replies.phrase(failure.status)
        response = self._error(attempt, failure.status, phrase.lower().replace(" ", "_"), phrase)
        form = replies.error_form(attempt.vendor, failure.status, "")
        if attempt.to_stripe and attempt.slot and failure.status >= 500:
            # The key would only replay it.
            response = response.with_header("Stripe-Should-Retry", "false")
        if failure.retry_after is None or not form.retry_after:
            return response
        return response.with_header("Retry-After", str(math.ceil(failure.retry_after)))

    def _reject(self, attempt: Attempt, status: int, code: str, message: str) -> Answer:
        return self._record(attempt, "rejected", self._error(attempt, status, code, message))

    def _record(
        self,
        attempt: Attempt,
        outcome: CallOutcome,
        response: Response,
        stored: Remembered | None = None,
    ) -> Answer:
        request, route, calls = attempt.request, attempt.match.route, attempt.trial.calls
        if attempt.failure:
            response = self._failure(attempt, attempt.failure)
            outcome = "failed" if outcome == "read" else outcome
        status, pause = response.status, response.header("Retry-After") or ""
        if request.method == MAIL:
            refused = outcome == "refused" and not attempt.failure
            status = 250 if response.succeeded else 550 if refused or _is_permanent(status) else 451
            pause = ""
        key = keys.offered_key(route, request)
        stopped = outcome in ("replayed", "rejected") and not attempt.stored
        by_key = stopped and attempt.slot in attempt.trial.keys and route.idempotency != "natural"
        call = Call(
            number=len(calls) + 1,
            at=attempt.at,
            route=hide_known(route.name) if attempt.match.assumed else route.name,
            path=redact(request.path),
            status=status,
            outcome=outcome,
            fields=replies.kept_fields(attempt.values),
            key=key and hide_known(key),
            key_expired=attempt.key_expired,
            effect=stored.effect if stored else None,
            references=stored.references if stored else (),
            retry_after=float(pause) if pause.isdecimal() else None,
            assumed=attempt.match.assumed,
            reply=replies.kept_reply(response),
            key_assumed=by_key and not route.key_declared,
            ordered=outcome == "refused" and not attempt.stored,
            streamed=(response.header("Content-Type") or "").startswith("text/event-stream"),
        )
        calls.append(call)
        response = replace(response, status=response.sent_as or response.status)
        response = response.with_header("Date", formatdate(self._wall(), usegmt=True))
        return Answer(response.with_header("Request-Id", f"req_{call.number}"), call)


def stripe_of(target: Target) -> Provider | None:
    """If the target names it, by a provider or by a route."""
    every = (
        *providers_of(target),
        *(provider_at(target, host) for host in sorted(hosts_of(target))),
    )
    return next((p for p in every if p and p.vendor and p.vendor.code == "stripe"), None)


def _expired(stored: Remembered, attempt: Attempt) -> bool:
    ttl = attempt.match.route.key_ttl
    return ttl is not None and attempt.at - stored.at >= ttl


def _is_permanent(status: int) -> bool:
    return 400 <= status < 500 and status not in (408, 409, 429)
