// `node shop.js ID` produces an order, and `node shop.js` consumes them. KafkaJS commits a record
// once its handler has returned, and calls a handler that throws again.
const { Kafka } = require('kafkajs');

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
  const kafka = new Kafka({ brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(',') });
  if (order) {
    const producer = kafka.producer({ idempotent: true });
    await producer.connect();
    await producer.send({ topic: 'orders', messages: [{ value: order }] });
    return producer.disconnect();
  }
  const consumer = kafka.consumer({ groupId: 'billing' });
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || process.exit(1));
  await consumer.connect();
  await consumer.subscribe({ topic: 'orders', fromBeginning: true });
  await consumer.run({ eachMessage: ({ message }) => charge(message.value.toString()) });
}

main(process.argv[2]);
