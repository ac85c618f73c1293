"""The four failures that every background job meets, each against the reference worker."""

from crashsweep import Operation, freeze, kill, sigterm, timeout

TARGET = "reference.crashsweep.toml"


def test_timeout_after_provider_success(chaos):
    """The card is charged, and the reply never comes."""
    trial = chaos.trial(TARGET, timeout(after="provider POST /charges"))

    [fault] = trial.faults
    assert (fault.when, fault.operation) == ("after", "POST /charges")
    assert len(trial.effects("POST /charges")) == 1
    assert trial.ending == "complete"
    trial.assert_ok()


def test_double_claim(chaos):
    """A worker claims the run and freezes. A second one finishes it, and the first wakes up."""
    trial = chaos.trial(TARGET, freeze(after="postgres UPDATE runs"))

    [fault] = trial.faults
    assert "FOR UPDATE SKIP LOCKED" in fault.operation
    assert len(trial.effects("POST /shipments")) == 1
    assert len(trial.effects("POST /charges")) == 1
    assert trial.ending == "complete"
    trial.assert_ok()


def test_crash_mid_compensation(chaos):
    """Shipping is refused. The worker dies with the refund made and the stock not yet released."""
    trial = chaos.trial(TARGET, kill(after="provider POST /refunds"), case="compensating")

    [fault] = trial.faults
    assert (fault.when, fault.operation) == ("after", "POST /refunds")
    assert len(trial.effects("POST /refunds")) == 1
    assert trial.state == {"order": [["cancelled"]], "reserved": [[0]]}
    trial.assert_ok()


def test_sigterm_mid_job(chaos):
    """A deploy stops the worker between the charge and the shipment."""
    trial = chaos.trial(TARGET, sigterm(after="provider POST /charges"))

    [fault] = trial.faults
    assert (fault.when, fault.operation) == ("after", "POST /charges")
    assert trial.exits["worker 1"] == 0
    assert callers(trial) == {"worker 1"}, "the signalled worker finishes its own job"
    assert trial.ending == "complete"
    trial.assert_ok()


def callers(trial):
    return {op.process for op in trial.history.each(Operation) if op.service == "provider"}
