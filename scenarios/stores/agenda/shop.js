// `node shop.js ID` schedules a charge, and `node shop.js` runs them. Agenda runs a job again once
// its lock is ten minutes old, but not one that has failed. With RETRY set, that is scheduled anew.
const Agenda = require('agenda');

async function charge(order) {
  const key = process.env.KEYED ? { 'Idempotency-Key': `charge-${order}` } : {};
  const reply = await fetch(`${process.env.PROVIDER_URL}/charges`, {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', ...key },
    body: JSON.stringify({ order, amount: 100 }),
    signal: AbortSignal.timeout(30_000),
  });
  await reply.text();
  if (!reply.ok) throw new Error(`the charge failed with status ${reply.status}`);
}

async function main(order) {
  const agenda = new Agenda({ db: { address: process.env.MONGODB_URL } });
  await agenda._ready;
  if (order) {
    await agenda.now('charge', { order });
    return agenda.close({ force: true });
  }
  agenda.define('charge', async (job) => {
    try {
      await charge(job.attrs.data.order);
    } catch (error) {
      if (process.env.RETRY) job.schedule('in 1 minute');
      throw error;
    }
  });
  await agenda.start();
}

main(process.argv[2]);
