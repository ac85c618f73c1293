from conftest import DB, R
from provider import calls
from pytest_obligation import ExternalCall, due_work_contract_suite
from pytest_obligation.integrations.rq import worker_contract
from pytest_obligation.integrations.task_queues import TaskOutcome
from rq import Queue, Retry
from shop import jobs


def enqueue(fn, *args):
    (order,) = DB.execute(
        "insert into orders(amount,status) values (100,'new') returning id"
    ).fetchone()
    return (
        Queue("pay", connection=R)
        .enqueue(fn, order, *args, job_id=str(order), retry=Retry(max=2))
        .id
    )


def effect(job_id):
    (status,) = DB.execute("select status from orders where id=%s", [int(job_id)]).fetchone()
    return {"order": status, "charges": calls["/charges", int(job_id)]}


def contract(keyed, **extra):
    return worker_contract(
        R,
        name=f"charge keyed={keyed}",
        queue="pay",
        enqueue=lambda: enqueue(jobs.charge, keyed),
        effect=effect,
        expected=TaskOutcome(status="finished", effect={"order": "paid", "charges": 1}),
        enqueue_failing=lambda: enqueue(jobs.always_fails),
        failures=lambda job_id: calls["/down", int(job_id)],
        max_retries=2,
        external_calls=[ExternalCall(jobs, "post")],
        fixtures=("clean",),
        **extra,
    )


@due_work_contract_suite(contract(False))
class TestNoKey:
    pass


@due_work_contract_suite(contract(True))
class TestKey:
    pass
