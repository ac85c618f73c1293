import os
import sys

from pay import post_charge
from procrastinate import App, PsycopgConnector, RetryStrategy

app = App(connector=PsycopgConnector(conninfo=os.environ["DATABASE_URL"]))


@app.task(name="charge", retry=RetryStrategy(max_attempts=5, exponential_wait=5))
def charge(order):
    post_charge(order, key=f"order-{order}")


@app.periodic(cron="*/10 * * * *")
@app.task(name="retry_stalled_jobs", queueing_lock="retry_stalled_jobs")
async def retry_stalled_jobs(timestamp):
    for job in await app.job_manager.get_stalled_jobs():
        await app.job_manager.retry_job(job)


if __name__ == "__main__":
    with app.open():
        charge.defer(order=sys.argv[1])
